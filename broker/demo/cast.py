"""The spectra that the demo trains on and streams. Each that is not ordinary says so in its metadata."""

import csv
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from pathlib import Path

import numpy as np

from broker.model.frozen import Model
from broker.model.store.starter import starter_model
from broker.spectra.classes import QSO, STAR
from broker.spectra.readers import read_spectra
from broker.spectra.simulate import simulate
from broker.spectra.spectrum import Spectrum

REAL = Path(__file__).with_name("spectra")


def training_spectra() -> list[Spectrum]:
    others = (simulate(400, seed=1, spectral_class=name) for name in (QSO, STAR))
    return list(chain(simulate(1_000, seed=1), *others))


def streamed_spectra() -> list[Spectrum]:
    """401 spectra, mixed as a night is. Thirteen are real."""
    spectra = [
        *simulate(66, seed=2, novelties=3, kinds=["unknown_line", "second_redshift", "broad_lines"]),
        *simulate(220, seed=3, novelties=20, kinds=["supernova"]),
        *chain(
            *(simulate(50, seed=5, novelties=1, kinds=["unknown_line"], spectral_class=each) for each in (QSO, STAR))
        ),
        *_awakening_galaxy(),
        *real_spectra(),
    ]
    return [spectra[place] for place in np.random.default_rng(0).permutation(len(spectra))]


def beside_the_starter(model: Model) -> Model:
    """One version for the whole stream. The starter's populations judge the real spectra."""
    starter = starter_model()
    manifest = model.manifest.model_copy(
        update={"populations": model.manifest.populations + starter.manifest.populations}
    )
    return replace(model, manifest=manifest, populations={**model.populations, **starter.populations})


def real_spectra() -> list[Spectrum]:
    """`metadata["real"]` says what each is."""
    with (REAL / "catalog.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [
        spectrum.model_copy(update={"metadata": {"real": row["about"]}})
        for row in rows
        for spectrum in read_spectra(REAL / row["file"], catalog=REAL / "catalog.csv")
    ]


def _awakening_galaxy() -> list[Spectrum]:
    """One galaxy, and the same a year later with broad lines. Each has noise of its own."""
    epochs = []
    for year, rng in enumerate(np.random.default_rng(0).spawn(2)):
        (galaxy,) = simulate(1, seed=6, novelties=year, kinds=["broad_lines"], snr=1000)
        ivar = galaxy.ivar / 60**2
        noise = rng.standard_normal(len(ivar)) / np.sqrt(np.where(ivar > 0, ivar, np.inf))
        visit = {
            "spectrum_id": f"{galaxy.spectrum_id}-{year + 1}",
            "exposure_id": f"simulated-visit-{year + 1}",
            "observed_at": galaxy.observed_at and galaxy.observed_at + timedelta(days=365 * year),
        }
        epochs.append(galaxy.model_copy(update=visit | {"flux": galaxy.flux + noise, "ivar": ivar}))
    return epochs
