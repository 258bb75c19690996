"""Build the starter model and the forgiving populations: python models/build_starter.py DATA [forgiving | starter]

DATA is a folder of public spectra, laid out as docs/development.md describes.
"""

import csv
import shutil
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from forgiving_copies import active_nuclei, copies, model_quasars, model_stars, without_continuum
from pydantic_core import to_json

from broker import Spectrum, read_spectra
from broker.check.measure import check_in_training
from broker.demo.cast import real_spectra
from broker.model import forgiving
from broker.model.recipe import Recipe
from broker.model.store.arrays import to_arrays
from broker.model.store.migrations import USUAL_TAIL
from broker.model.store.registry import STARTER, Registry
from broker.model.training.trainer import train
from broker.spectra.objects import Objects

GRIDS = {"GALAXY": (1400, 9700), "QSO": (1050, 9200), "STAR": (3600, 9800)}  # Å at rest
UNSEEN_SURVEYS = ("GAMA", "LAMOST")  # They stand for the survey that no shipped model has met.


def rows(folder):
    with (folder / "catalog.csv").open() as file:
        return list(csv.DictReader(file))


def sdss_spectra(data):
    """By group, but for those of the demo's objects."""
    shown, groups = Objects(), defaultdict(list)
    for spectrum in real_spectra():
        shown.add(spectrum)
    for folder in (data / "sdss", data / "quasars", data / "stars"):
        for row in rows(folder):
            groups[row["group"]] += [each for each in read_spectra(folder / row["file"]) if shown.find(each) is None]
    return groups


def survey_spectra(data):
    """By survey and class."""
    pixels, start, groups = dict(np.load(data / "surveys/pixels.npz")), 0, defaultdict(list)
    for row in rows(data / "surveys"):
        own = slice(start, start := start + int(row["pixels"]))
        if row["survey"] not in UNSEEN_SURVEYS:
            wavelength, flux = np.cumsum(pixels["steps"][own]) / 100, pixels["flux"][own].astype(float)
            fields = {"spectrum_id": row["name"], "redshift": float(row["z"]), "spectral_class": row["spectral_class"]}
            spectrum = Spectrum.from_arrays(
                wavelength[np.isfinite(flux)], flux[np.isfinite(flux)], survey=row["survey"], **fields
            )
            groups[row["survey"], row["spectral_class"]].append(spectrum)
    return groups


def forgiving_spectra(data, sdss, surveys, rng):
    def declared(spectra, spectral_class):
        return [each.model_copy(update={"spectral_class": spectral_class}) for each in spectra]

    distant = [each for each in surveys["DESI", "GALAXY"] if each.redshift > 0.4]
    sources = [
        (sdss["galaxy"], 1000),
        (sdss["distant_galaxy"], 150),
        (surveys["SDSS", "GALAXY"], 350),
        (surveys["DESI", "GALAXY"], 500),
        ([without_continuum(each, rng) for each in distant], 60),
        (sdss["quasar"], 700),
        (surveys["DESI", "QSO"], 120),
        (declared(sdss["seyfert1"], "QSO"), 100),
        (list(model_quasars(data, rng.uniform(0.1, 5, 400), rng)), 400),
        (list(active_nuclei(data, sdss["galaxy"][::12] + surveys["SDSS", "GALAXY"][::3], rng)), 250),
        (sdss["star"], 900),
        (model_stars(data, rng), 400),
    ]
    return chain(*(copies(spectra, count, tier, rng) for tier in ("sharp", "coarse") for spectra, count in sources))


def build_forgiving(spectra):
    populations = [
        {
            "name": forgiving.forgiving_name(name, power),
            "class": name,
            "survey": tier,
            "grid": {"first": first, "last": last},
        }
        for name, (first, last) in GRIDS.items()
        for tier, power in (("sharp", np.inf), ("coarse", 0))
    ]
    settings = {"min_coverage": forgiving.LEAST_COVERAGE, "min_snr": 0.25}
    model = train(
        spectra,
        Recipe(populations=populations, components=1, rare_share=0, continuum_vectors=27, preprocessing=settings),
    )
    arrays = (to_arrays(replace(each, reference=None)) for each in model.populations.values())
    np.savez_compressed(forgiving.ARRAYS, **{name: array for each in arrays for name, array in each.items()})
    forgiving.SUMMARIES.write_bytes(to_json(model.manifest.populations))
    print(f"Wrote {forgiving.ARRAYS}: {forgiving.ARRAYS.stat().st_size / 1e6:.1f} MB.")


def build_starter(sdss):
    model = train(sdss["galaxy"] + sdss["quasar"] + sdss["star"], check=check_in_training)
    for old in STARTER.glob("v*"):
        shutil.rmtree(old)
    (STARTER / "promoted.json").unlink(missing_ok=True)
    arrays = STARTER / Registry(STARTER).add(model) / "arrays.npz"
    np.savez_compressed(arrays, **dict(np.load(arrays)))
    (search,) = (
        each for each in model.population("sdss-galaxy").misfit.searches if "supernova" in each.summary.statistic
    )
    np.savez(USUAL_TAIL, **vars(search.tail))
    print(f"Wrote {arrays}: {arrays.stat().st_size / 1e6:.1f} MB.")


def main(data, parts):
    sdss = sdss_spectra(data)
    if "forgiving" in parts:  # First, because training asks them whether its spectra look ordinary.
        build_forgiving(forgiving_spectra(data, sdss, survey_spectra(data), np.random.default_rng(0)))
    if "starter" in parts:
        build_starter(sdss)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ("forgiving", "starter"))
