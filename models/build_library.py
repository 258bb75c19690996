"""Build the shipped library of example spectra: python models/build_library.py DATA

DATA is a folder of public spectra, laid out as docs/development.md describes.
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from broker import read_spectra
from broker.detect.phenomena.library import SHIPPED, Example, library_arrays
from broker.spectra.grid import Grid
from broker.spectra.preprocess import Batch, Preprocessing, preprocess

EVERYTHING = Preprocessing(grid=Grid(first=1000, last=10_400), min_coverage=0.1)
FEWEST = 4  # spectra in a mean, and in each of its pixels
QUIET_SNR = 30  # a mean that is noisier than this is smoothed
# Spectra that are left out. In those of SN 2004et, Hα lies 270 to 800 Å too blue. Steps or sky lines dominate the rest.
FAULTY = {
    *(f"sn2004et.p{days}" for days in (95, 160, 169, 248, 265, 323, 384, 391)),
    *("sn2010zz.p100", "sn2005ap.p6", "ptf09atu.p141", "ptf09atu.p169", "ptf09cnd.p260"),
}
HOST_LINES = ((3710, 3745), (4845, 4880), (4940, 5030), (6530, 6610), (6695, 6755))  # Å


def rows(data, folder):
    with (data / folder / "catalog.csv").open(newline="") as file:
        return [row | {"path": data / folder / row["file"]} for row in csv.DictReader(file)]


def supernovae(data):
    for row in rows(data, "supernovae"):
        if row["path"].stem not in FAULTY:
            wavelength, flux = np.loadtxt(row["path"]).T[:2]
            kind = "Ibc" if row["type"] in ("Ib", "Ic") else row["type"]
            flux = flux if kind == "II" else without_host_lines(wavelength, flux)  # A type II has hydrogen of its own.
            yield Example(row["object"], kind, float(row["days_from_peak"] or "nan"), wavelength, flux)


def without_host_lines(wavelength, flux):
    clear = ~np.any([(low < wavelength) & (wavelength < high) for low, high in HOST_LINES], axis=0)
    return np.minimum(flux, np.interp(wavelength, wavelength[clear], flux[clear]))


def mean(source, kind, members, fewest=FEWEST):
    """The median of each pixel. Spectra of different ranges are scaled to it in turn, so it is found in steps."""
    batch, _ = preprocess([spectrum for row in members for spectrum in read_spectra(row["path"])], EVERYTHING)
    scaled = batch = batch[batch.snr > 1]
    pixels = np.flatnonzero(batch.mask.sum(axis=0) >= fewest)
    for _ in range(8):
        template = np.interp(np.arange(batch.flux.shape[1]), pixels, np.nanmedian(scaled.flux[:, pixels], axis=0))
        scaled = Batch.join([batch]).scale_to(template.clip(0.01).astype(np.float32))
    span = np.arange(pixels[0], pixels[-1] + 1)
    flux, snr = template[span], gaussian_filter1d(template[span] * np.sqrt(scaled.ivar.sum(axis=0))[span], 50)
    flux = np.where(snr < QUIET_SNR, gaussian_filter1d(flux, 2), flux).clip(0)
    return Example(source, kind, np.nan, EVERYTHING.grid.wavelength(span), flux / np.median(flux))


def stars(data):
    by_type = defaultdict(list)
    for row in rows(data, "stars") + [row for row in rows(data, "sdss") if row["group"] == "star"]:
        if row["group"] == "star" and (known := re.match(r"M|[AFGK]\d", row["subclass"])):
            by_type[known[0]].append(row)
        elif row["group"] == "carbon_star" or row["subclass"] == "WD":
            by_type["WD" if row["subclass"] == "WD" else "carbon"].append(row)
    for kind, members in sorted(by_type.items()):
        if len(members) >= 2 * FEWEST or kind in ("WD", "carbon"):
            yield mean(f"{len(members)} stars", kind, members, max(FEWEST, len(members) // 2))


def main(data):
    sdss = rows(data, "sdss")
    quasars = rows(data, "quasars") + [row for row in sdss if row["group"] == "quasar"]
    passive = [row for row in sdss if row["group"] in ("galaxy", "distant_galaxy") and not row["subclass"]]
    library = {
        "supernovae": list(supernovae(data)),
        "stars": list(stars(data)),
        "quasars": [mean(f"{len(quasars)} quasars", "", quasars)],
        "passive_galaxies": [mean(f"{len(passive)} galaxies", "", passive, 2 * FEWEST)],
    }
    np.savez_compressed(SHIPPED, **library_arrays(library))
    print(f"Wrote {SHIPPED}: {SHIPPED.stat().st_size:,} bytes,", {name: len(each) for name, each in library.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
