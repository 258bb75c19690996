"""python -m benchmarks.completeness [--figure docs/completeness.png] prints how many faint supernovae are found.

Real supernovae that no naming has learnt from are planted in real galaxies that the model has not seen.
"""

import csv
from argparse import ArgumentParser
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from broker import planting, read_spectra
from broker.model.training.trainer import train
from tests.parts import shared

SHARES, DEPTHS = (0.03, 0.05, 0.1, 0.2, 0.4), (5, 10, 20, 40)
COPIES = 5  # of each supernova spectrum, at each share and depth

parser = ArgumentParser(description=__doc__)
parser.add_argument("--figure", type=Path, help="also draw the numbers in this file")
options = parser.parse_args()

rng, lights = np.random.default_rng(0), list(planting.held_out_supernovae()) * COPIES
with shared("data/sdss/catalog.csv").open() as file:
    galaxies = [row for row in csv.DictReader(file) if row["group"] == "galaxy"]
paths = {shared("data/sdss") / row["file"]: int(row["object"]) % 3 == 0 for row in galaxies}
model = train(read_spectra(path for path, is_host in paths.items() if not is_host))
hosts, caught = list(read_spectra(path for path, is_host in paths.items() if is_host)), {}
for depth in DEPTHS:
    deep_enough = [host for host in hosts if planting.signal_to_noise(host) >= depth]
    for share in SHARES:
        chosen = (
            planting.noisier(deep_enough[n], depth, rng) for n in rng.integers(len(deep_enough), size=len(lights))
        )
        planted = (planting.with_example(host, light, share) for host, light in zip(chosen, lights, strict=True))
        caught[depth, share] = [each.looks_like == "supernova" for each in model.assess(planted)]

figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
print("S/N ", *(f"{share:5.0%}" for share in SHARES), f"  of {len(caught[DEPTHS[0], SHARES[0]])} each")
for depth in reversed(DEPTHS):
    found = np.array([caught[depth, share] for share in SHARES])
    mean = found.mean(axis=1)
    axes.errorbar(SHARES, mean, np.sqrt(mean * (1 - mean) / found.shape[1]), marker="o", label=f"S/N {depth}")
    print(f"{depth:4}", *(f"{each:5.2f}" for each in mean))
axes.set(xscale="log", ylim=(0, 1), xlabel="Supernova's light, of the host's", ylabel="Share alerted and named")
axes.set_xticks(SHARES, [f"{share:.0%}" for share in SHARES])
axes.minorticks_off()
axes.grid(alpha=0.3)
axes.legend(title="Per pixel")
if options.figure:
    figure.savefig(options.figure, dpi=110)
