"""The model of one population: a class of object, in a survey, over a range of redshifts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from broker.detect.calibration import combined
from broker.detect.examination import Examination, Examiner
from broker.detect.fisher.scores import FisherModel, FisherScores
from broker.detect.groups.sample import Sample
from broker.model.manifest import PopulationSummary, Scope
from broker.model.novelty_tests import GeneralTest, RareTest, SearchTest
from broker.model.phenomena import Phenomena
from broker.model.recipe import Recipe
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch, Preprocessing
from broker.spectra.standard import Standard
from broker.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class MisfitTests:
    examiner: Examiner
    general: GeneralTest
    searches: tuple[SearchTest, ...]

    def p_values(self, examination: Examination) -> Floats:
        """Of all these tests together."""
        tests: tuple[GeneralTest | SearchTest, ...] = (self.general, *self.searches)
        return np.asarray(np.min([combined(test.log_p(examination), test.summary.share) for test in tests], axis=0))


class Measured(NamedTuple):
    """What a population makes of each row of a batch. Both p-values are on the scale of all the tests together."""

    batch: Batch
    fisher: FisherScores
    examination: Examination | None  # None where the recipe gives every alert to Eq. 14
    rare_p: Floats
    misfit_p: Floats

    @property
    def p_values(self) -> Floats:
        return np.minimum(self.rare_p, self.misfit_p)


@dataclass(frozen=True, eq=False)
class Population:
    summary: PopulationSummary
    preprocessing: Preprocessing
    phenomena: Phenomena
    template: Floats  # the training mean, against which spectra are scaled and aligned
    fisher: FisherModel
    rare_test: RareTest
    misfit: MisfitTests | None = None  # None where the recipe gives every alert to Eq. 14
    reference: Sample | None = None  # ordinary spectra, with which `watch` compares the stream

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def spectral_class(self) -> str:
        return self.summary.classes[0]

    @property
    def grid(self) -> Grid:
        return self.summary.grid

    @property
    def lines(self) -> LineList:
        return self.summary.lines

    @cached_property
    def standard(self) -> Standard:
        return Standard.of(self.template, self.lines, self.preprocessing)

    def measure(self, batch: Batch, uncalibrated: Sequence[int] = ()) -> Measured:
        """The batch is scaled, aligned and mended in place. Rows that are `uncalibrated` are judged by their lines."""
        self.standard.apply(batch)
        examination = self.misfit.examiner(batch, uncalibrated) if self.misfit else None
        misfit_p = self.misfit.p_values(examination) if self.misfit and examination else np.ones(len(batch))
        fisher = self.fisher.score(batch.flux)
        rare_p = combined(self.rare_test.log_p(fisher, batch.coverage), self.summary.rare_share)
        rare_p[list(uncalibrated)] = 1  # Eq. 14 is mostly about the continuum.
        return Measured(batch, fisher, examination, rare_p, misfit_p)


def preprocessing_for(scope: Scope, recipe: Recipe) -> Preprocessing:
    min_coverage = recipe.preprocessing.min_coverage * scope.usual_coverage
    own = {"grid": scope.grid, "min_coverage": min_coverage, "min_snr": scope.min_snr}
    return recipe.preprocessing.model_copy(update=own)
