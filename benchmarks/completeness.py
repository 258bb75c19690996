"""python -m benchmarks.completeness [--figure docs/completeness.png] prints how many faint supernovae are found.

Real supernovae are planted in real galaxies that the model has not seen, and are left out of its library.
"""

from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from broker import Spectrum, read_spectra
from broker.model.training.trainer import train
from tests.parts import shared
from tests.rig.night import planted_supernovae, without_supernova, yardstick_module

SHARES, DEPTHS = (0.03, 0.05, 0.1, 0.2, 0.4), (5, 10, 20, 40)
COPIES = 2  # of each supernova spectrum, at each share and depth

parser = ArgumentParser(description=__doc__)
parser.add_argument("--figure", type=Path, help="also draw the numbers in this file")
options = parser.parse_args()

night, rng = yardstick_module(), np.random.default_rng(0)
galaxies = [row for row in night.read_rows(shared("data/sdss/catalog.csv")) if row["group"] == "galaxy"]
paths = {shared("data/sdss") / row["file"]: int(row["object"]) % 3 == 0 for row in galaxies}
model = train(spectrum for path, is_host in paths.items() if not is_host for spectrum in read_spectra(path))
hosts = [night.Sample.read(path) for path, is_host in paths.items() if is_host]
deep_enough = {depth: [host for host in hosts if host.level / host.noise >= depth] for depth in DEPTHS}

by_name, caught = defaultdict(list), defaultdict(list)
for name, _, light in planted_supernovae():
    by_name[name] += [light] * COPIES
for name, lights in by_name.items():
    unaware = without_supernova(model, name)
    for depth, share in ((depth, share) for depth in DEPTHS for share in SHARES):
        chosen = (deep_enough[depth][n] for n in rng.integers(len(deep_enough[depth]), size=len(lights)))
        planted = (night.with_supernova(host, light, share) for host, light in zip(chosen, lights, strict=True))
        observed = (night.fainter(each, rng, depth) for each in planted)
        spectra = (
            Spectrum(spectrum_id=name, wavelength=10**s.loglam, flux=s.flux, ivar=s.ivar, redshift=s.z)
            for s in observed
        )
        caught[depth, share] += [each.looks_like == "supernova" for each in unaware.assess(spectra)]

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
