"""Whether a training set looks fit to say what is ordinary. Its own model cannot tell, so a shipped one is asked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from broker.detect.examination import Examiner
from broker.model.forgiving import NAMES, forgiving_name, forgiving_population
from broker.model.manifest import Scope
from broker.model.phenomena import Phenomena
from broker.model.recipe import Recipe
from broker.model.training.census import on_grid_of
from broker.model.training.training_set import TrainingSet
from broker.spectra.classes import noun
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.preprocess import Batch
from broker.support.arrays import Floats

ASKED = 200  # spectra
TOO_MANY = 0.2
STRANGE = 0.01  # a p-value
SIGMAS, DEPTH = 3, 0.04  # of a bump or a dip. A forgiving model of a deep spectrum is often 3% off.
_EDGES = np.geomspace(3600, 10_000, 201)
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
        measured = judge.measure(asked)
        shares[f"look like no ordinary {noun(scope.classes[0])}"] = float(np.mean(measured.p_values < STRANGE))
        if judge.misfit and len(asked) >= ASKED / 2:
            alike = abs(np.mean(list(_departures(judge.misfit.examiner, asked)), axis=0))
            shares[f"have the same bump or dip near {_EDGES[alike.argmax()]:.0f} Å as observed"] = alike.max()
        shares |= {f"have {what}": float(np.mean(asked.faults & fault > 0)) for fault, what in _FAULTS.items()}
    return tuple(f"{share:.0%} of its training spectra {what}" for what, share in shares.items() if share > TOO_MANY)


def _departures(examiner: Examiner, batch: Batch) -> Iterator[Floats]:
    """For each row, in bins of observed wavelength: 1 where it lies clearly above its model, and −1 where below."""
    models = np.array([examiner.model(examiner.scan(*row)) for row in zip(batch.flux, batch.ivar, strict=True)])
    residuals, rest = batch.flux - models, examiner.grid.wavelength(np.arange(models.shape[1]))
    usual = np.nanmedian(np.vstack([residuals, 0 * rest]), axis=0)  # With a row of zeros, no pixel is empty.
    residuals = np.nan_to_num(residuals - usual)  # What most have at rest is the objects' own.
    weights = batch.ivar.astype(float) * examiner.zones.clear  # So are their emission lines.
    for residual, model, ivar, z in zip(residuals, models, weights, batch.redshift, strict=True):
        excess, weight, level = (
            np.histogram(rest * (1 + z), _EDGES, weights=ivar * x)[0] for x in (residual, 1, model)
        )
        yield np.sign(excess) * (abs(excess) > np.maximum(SIGMAS * np.sqrt(abs(weight)), DEPTH * abs(level)))
