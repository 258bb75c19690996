"""Gather the phenomena of a new version, and read the example spectra of a recipe's own."""

import math
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from broker.detect.phenomena.library import Example, shipped_library
from broker.model.phenomena import Phenomena
from broker.model.recipe import Recipe
from broker.model.training.census import Members
from broker.spectra.classes import CLASSES
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.native import native_pixels
from broker.spectra.readers import read_spectra
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError

MOST_EXAMPLES, MOST_LINES = 500, 100  # each is tried on every spectrum


def gather_phenomena(recipe: Recipe) -> Phenomena:
    """Raises if the recipe has a mistake that would otherwise show only as alerts that never come."""
    definitions, shipped = recipe.all_phenomena, shipped_library()
    known, searches = {*CLASSES, *recipe.selection.classes}, {each.name for each in definitions if each.is_searched_for}
    for name in known - {*CLASSES}:  # A survey may have classes of its own.
        if meant := get_close_matches(name, (*CLASSES, "QUASAR"), cutoff=0.8):
            raise BrokerError(f"the recipe's class {name} looks like a misspelling of {meant[0]}")
    for each in recipe.phenomena:
        for what, given, allowed in (("class", each.classes, known), ("rival", each.rivals, searches - {each.name})):
            if unknown := set(given) - allowed:
                raise BrokerError(
                    f"{each.name} has the {what} {min(unknown)}, which is none of {', '.join(sorted(allowed))}"
                )
        if len(each.lines) > MOST_LINES:
            raise BrokerError(f"{each.name} has {len(each.lines):,} lines: keep the strongest {MOST_LINES} at most")
    if len(learnt := [each.name for each in definitions if each.is_learnt]) > 1:
        raise BrokerError(f"{learnt[0]} and {learnt[1]} both have the provided supernovae, so one would never be named")
    sets = dict.fromkeys(each.spectra for each in definitions if each.spectra)
    return Phenomena(definitions, {name: shipped.get(name) or _read(Path(name)) for name in sets})


def refuse_what_cannot_be_seen(recipe: Recipe, phenomena: Phenomena, populations: Sequence[Members]) -> None:
    if absent := {*recipe.selection.classes} - {*CLASSES} - {each.scope.classes[0] for each in populations}:
        raise BrokerError(
            f"too few spectra have the recipe's class {min(absent)}, which is none of {', '.join(CLASSES)}"
        )
    for phenomenon in recipe.phenomena:
        if not (own := [each for each in populations if each.scope.classes[0] in phenomenon.classes]):
            continue
        if phenomenon.lines and not any(
            phenomenon in dict(phenomena.in_population(each.scope).patterns) for each in own
        ):
            raise BrokerError(f"no line of {phenomenon.name} can fall on a population's grid: give them in vacuum Å")
        farthest = max(each.spectra.column("redshift").max() for each in own) * (phenomenon.frame == "observer")
        slowest, fastest = np.exp(np.array(phenomenon.velocities_km_s) / LIGHT_KM_S)
        first, last = min(each.scope.grid.first for each in own), max(each.scope.grid.last for each in own)
        for source, _, _, wavelength, _ in phenomena.library.get(phenomenon.spectra or "", ()):
            if wavelength[-1] * fastest < first or wavelength[0] * slowest > last * (1 + farthest):
                raise BrokerError(
                    f"the example {source} of {phenomenon.name} spans {wavelength[0]:.0f} to {wavelength[-1]:.0f} Å at "
                    f"rest, wholly outside the grid of {first:.0f} to {last:.0f} Å: check its unit and its redshift"
                )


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
