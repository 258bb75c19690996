"""Gather the phenomena of a new version, and read the example spectra of a recipe's own."""

import math
from pathlib import Path

import numpy as np

from broker.detect.phenomena.library import Example, shipped_library
from broker.model.phenomena import Phenomena
from broker.model.recipe import Recipe
from broker.spectra.native import native_pixels
from broker.spectra.readers import read_spectra
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError

MOST_EXAMPLES = 500  # each is tried on every spectrum


def gather_phenomena(recipe: Recipe) -> Phenomena:
    definitions, shipped = recipe.all_phenomena, shipped_library()
    sets = dict.fromkeys(each.spectra for each in definitions if each.spectra)
    return Phenomena(definitions, {name: shipped.get(name) or _read(Path(name)) for name in sets})


def _read(folder: Path) -> list[Example]:
    """A file's type is the name of the folder that holds it, if that is one inside `folder`."""
    if not folder.is_dir():
        raise BrokerError(f"the example spectra {folder} are no folder, and none of {', '.join(shipped_library())}")
    examples = []
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            examples += [_example(spectrum, path.name if path.is_dir() else "") for spectrum in read_spectra(path)]
        if len(examples) > MOST_EXAMPLES:
            break
    if not 0 < len(examples) <= MOST_EXAMPLES:
        raise BrokerError(f"{folder} must hold from 1 to {MOST_EXAMPLES} example spectra")
    return examples


def _example(spectrum: Spectrum, kind: str) -> Example:
    """A spectrum with no redshift is taken to be at rest."""
    wavelength, flux, ivar = native_pixels(spectrum)
    if not np.quantile(flux[ivar > 0], 0.9) > 0:
        raise BrokerError(f"the example {spectrum.spectrum_id} has hardly any positive flux")
    return Example(
        spectrum.spectrum_id, kind, math.nan, wavelength[ivar > 0] / (1 + (spectrum.redshift or 0)), flux[ivar > 0]
    )
