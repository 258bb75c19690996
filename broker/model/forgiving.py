"""The populations that ship with the package, for a spectrum that a version has none for.

They were trained on copies through random instruments, so they see less than a survey's own population and their
p-values hold anywhere. models/build_starter.py writes them.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from broker.detect.phenomena.definitions import PROVIDED, Phenomenon
from broker.detect.phenomena.library import shipped_library
from broker.model.manifest import PopulationSummary
from broker.model.phenomena import Phenomena
from broker.model.population import Population
from broker.model.recipe import Recipe
from broker.model.store.arrays import from_arrays
from broker.spectra.classes import CLASSES, population_name

ARRAYS = Path(__file__).with_name("starter") / "forgiving.npz"
SUMMARIES = ARRAYS.with_suffix(".json")
COARSE_BELOW = 700  # the resolving power at which an instrument begins to widen a galaxy's lines
LEAST_COVERAGE = 0.06  # of their grids, which are wider than any spectrum: under a sixth in wavelength


def forgiving_name(spectral_class: str, resolving_power: float) -> str:
    return population_name("any", spectral_class) + "-coarse" * (resolving_power < COARSE_BELOW)


NAMES = tuple(forgiving_name(name, power) for name in CLASSES for power in (COARSE_BELOW, 0))


@cache
def summaries() -> dict[str, PopulationSummary]:
    return {each.name: each for each in TypeAdapter(list[PopulationSummary]).validate_json(SUMMARIES.read_bytes())}


def forgiving_population(name: str, recipe: Recipe, own: Phenomena) -> Population:
    """With a version's instruments. Its own phenomena name alerts too, but no search for them was calibrated here."""
    phenomena = Phenomena((*PROVIDED, *_for_naming(own)), {**own.library, **shipped_library()})
    settings = Recipe(preprocessing={"instruments": recipe.preprocessing.instruments, "min_coverage": LEAST_COVERAGE})
    with np.load(ARRAYS, allow_pickle=False) as arrays:
        return from_arrays(summaries()[name], settings, phenomena, arrays)


def _for_naming(own: Phenomena) -> Iterator[Phenomenon]:
    provided = {each.name for each in PROVIDED}
    return (each.model_copy(update={"share": 0, "weight": 0}) for each in own.definitions if each.name not in provided)
