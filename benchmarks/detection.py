"""python -m benchmarks.detection [SEED...] prints the figures of docs/method.md."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.rig import changes
from tests.rig.detection import alerted, below, cross_fitted, honesty, yardstick

seeds, runs = [int(seed) for seed in sys.argv[1:]] or [0, 1, 2], []
for seed in seeds:
    with tempfile.TemporaryDirectory() as folder:
        runs.append(yardstick(Path(folder), seed))
print(f"Yardstick: mean, then seeds {seeds}")
for name in runs[0]:
    values = [run[name] for run in runs]
    print(f"  {name:24} {np.mean(values):.4f}  ", *(f"{value:.4f}" for value in values))

found = cross_fitted()
print("Ordinary galaxies at p ≤ 0.05, cross-fitted")
for name, share in honesty(found).items():
    print(f"  {name:24} {share:.3f}")
print("Ordinary galaxies at other p:", *(f"{p:g}: {below(found['clean'], p):.4f}" for p in (0.02, 0.01, 0.002)))
for title, kinds in (("Other novelties", changes.NOVELTIES), ("Untidy faults", changes.FAULTS)):
    shares = {change.__name__: alerted(found[change.__name__]) for change in kinds}
    print(f"{title} that alert at p ≤ 0.02: {np.mean(list(shares.values())):.3f}")
    for name, share in shares.items():
        print(f"  {name:24} {share:.2f}")
print("Alerting:", *(f"{name} {alerted(found[name]):.3f}" for name in ("distant", "sky")))
