"""Run a yardstick for the seeds on the command line."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np


def print_for_each_seed(title: str, figures: Callable[[Path, int], dict[str, float]]) -> None:
    """Each run gets an empty folder and its seed."""
    seeds, runs = [int(seed) for seed in sys.argv[1:]] or [0, 1, 2], []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(figures(Path(folder), seed))
    print(f"{title}: the mean, then seeds {seeds}")
    for name in runs[0]:
        values = [run[name] for run in runs]
        print(f"  {name:32} {np.mean(values):.4f}  ", *(f"{value:.4f}" for value in values))
