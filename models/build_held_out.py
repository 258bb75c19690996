"""Choose the supernovae that `check` plants, and that no naming may learn from: python models/build_held_out.py DATA

It writes their names to held_out.txt, and their coarse spectra and credits to broker/planting/.
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from broker.detect.phenomena.library import Example, library_arrays
from broker.planting.light import HELD_OUT
from broker.spectra.noise import estimate_ivar
from broker.spectra.units import air_to_vacuum

WANTED = {"Ia": 16, "II": 14, "Ibc": 10}
COVERED, LEAST_SNR = (3900, 7500), 15
GRID = np.arange(3300, 9500, 20.0)
UNTRUSTED = ((0, 3600), (6860, 6945), (7588, 7705), (8800, 30_000))  # as observed: the ends, and oxygen's bands
HOST_LINES = ((3710, 3745), (4845, 4880), (4940, 5030), (6520, 6615), (6695, 6755))  # at rest
NARROW = 35  # Å. A running median over this takes out the host's lines and cosmic rays.


def good_spectra(data):
    """Only objects with an IAU name are taken, because a survey's own name may be a second one of another object."""
    with (data / "supernovae/catalog.csv").open() as file:
        in_library = {row["object"].removeprefix("sn") for row in csv.DictReader(file)}
    with (data / "transients/catalog.csv").open() as file:
        rows = list(csv.DictReader(file))
    fluxes = np.split(np.load(data / "transients/flux.npz")["flux"], np.cumsum([int(row["pixels"]) for row in rows]))
    for row, flux in zip(rows, fluxes, strict=False):
        named = re.fullmatch(r"\d{4}[a-z]+", row["object"]) and row["object"] not in in_library
        if row["part"] == "learn" and row["type"] in WANTED and row["source"] != "TDECat" and named:
            observed = air_to_vacuum(float(row["first"]) + float(row["step"]) * np.arange(len(flux)))
            seen, flux = np.isfinite(flux), flux.astype(float)
            rest = observed[seen] / (1 + float(row["z"]))
            whole = rest[0] <= COVERED[0] and rest[-1] >= COVERED[1] and seen.mean() > 0.98
            if whole and np.nanmedian(flux * np.sqrt(estimate_ivar(observed, flux))) >= LEAST_SNR:
                yield row, observed, flux


def outside(wavelength, ranges):
    return ~np.any([(low < wavelength) & (wavelength < high) for low, high in ranges], axis=0)


def coarse(row, observed, flux):
    step, rest = float(row["step"]), observed / (1 + float(row["z"]))
    clear = np.isfinite(flux) & outside(observed, UNTRUSTED)
    clear &= outside(rest, HOST_LINES) | (row["type"] == "II")  # A type II has hydrogen of its own.
    flux = median_filter(np.interp(observed, observed[clear], flux[clear]), round(NARROW / step) | 1)
    grid = GRID[(rest[clear][0] - 20 < GRID) & (rest[clear][-1] + 20 > GRID)]
    light = np.interp(grid, rest, gaussian_filter1d(flux, 8 / step)).clip(0).astype(np.float16)
    return Example(row["object"], row["type"], float(row["phase"] or "nan"), grid, light)


def main(data):
    rng, found, chosen = np.random.default_rng(0), defaultdict(lambda: defaultdict(list)), []
    for each in good_spectra(data):
        found[each[0]["type"]][each[0]["object"]].append(each)
    for kind, count in WANTED.items():
        for name in sorted(rng.choice(sorted(found[kind]), count, replace=False)):
            chosen.append(rng.permutation(np.array(found[kind][name], object))[0])
    np.savez_compressed(HELD_OUT, **library_arrays({"supernovae": [coarse(*each) for each in chosen]}))
    names = sorted({row["object"] for row, *_ in chosen})
    Path(__file__).with_name("held_out.txt").write_text("".join(f"{name}\n" for name in names))
    credits = sorted({f"| SN {r['object']} | {r['type']} | {r['source']} | {r['reference']} |\n" for r, *_ in chosen})
    HELD_OUT.with_name("CREDITS.md").write_text(
        "# Where `held_out.npz` is from\n\n"
        "`python models/build_held_out.py DATA` smooths these observers' published spectra to bins of 20 Å. They come\n"
        "from WISeREP (Yaron & Gal-Yam 2012), by way of the Open Supernova Catalog (Guillochon et al. 2017), and from\n"
        "kaepora (Siebert et al. 2019).\n\n| Supernova | Type | Archive | Reference |\n|---|---|---|---|\n"
        + "".join(credits)
    )
    print(f"{len(chosen)} spectra of {len(names)} supernovae, in {HELD_OUT.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
