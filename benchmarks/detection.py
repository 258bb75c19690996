"""python -m benchmarks.detection [SEED...] prints the figures of docs/results.md."""

import numpy as np

from benchmarks.seeds import print_for_each_seed
from tests.rig import changes
from tests.rig.detection import alerted, below, cross_fitted, honesty, yardstick

print_for_each_seed("Galaxies", yardstick)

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
