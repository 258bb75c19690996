"""Whether a training set looks fit to say what is ordinary. Its own model cannot tell, so a shipped one is asked."""

from dataclasses import replace

import numpy as np

from broker.model.forgiving import NAMES, forgiving_name, forgiving_population
from broker.model.manifest import Scope
from broker.model.phenomena import Phenomena
from broker.model.recipe import Recipe
from broker.model.training.census import on_grid_of
from broker.model.training.training_set import TrainingSet
from broker.spectra.classes import noun
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid

ASKED = 200  # spectra
TOO_MANY = 0.2
STRANGE = 0.01  # a p-value
_FAULTS = {
    Fault.ARM_STEP: "a step in their flux",
    Fault.DROPOUT: "a dropout",
    Fault.EXCESS_NOISE: "errors that are too small",
}


def cautions(spectra: TrainingSet, scope: Scope, recipe: Recipe) -> tuple[str, ...]:
    shares: dict[str, float] = {}
    name = forgiving_name(scope.classes[0], scope.resolving_power or np.inf)
    if name in NAMES and scope.name not in NAMES and recipe.preprocessing.grid == Grid():
        judge = forgiving_population(name, recipe, Phenomena((), {}))
        asked = replace(on_grid_of(judge.summary, spectra.sample(ASKED, recipe.seed), recipe), standard=None).whole()
        p_values = judge.measure(asked).p_values
        shares[f"look like no ordinary {noun(scope.classes[0])}"] = float(np.mean(p_values < STRANGE))
        shares |= {f"have {what}": float(np.mean(asked.faults & fault > 0)) for fault, what in _FAULTS.items()}
    return tuple(f"{share:.0%} of its training spectra {what}" for what, share in shares.items() if share > TOO_MANY)
