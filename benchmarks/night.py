"""python -m benchmarks.night [SEED...] prints the figures of a mixed night, for docs/method.md and docs/names.md."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.rig.night import night_figures

seeds, runs = [int(seed) for seed in sys.argv[1:]] or [0, 1, 2], []
for seed in seeds:
    with tempfile.TemporaryDirectory() as folder:
        runs.append(night_figures(Path(folder), seed))
print(f"Mean, then seeds {seeds}")
for name in runs[0]:
    values = [run[name] for run in runs]
    print(f"  {name:28} {np.mean(values):.4f}  ", *(f"{value:.4f}" for value in values))
