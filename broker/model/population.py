"""The model of one population: a class of object, in a survey, over a range of redshifts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from broker.detect.calibration import combined
from broker.detect.examination import Examiner
from broker.detect.fisher.scores import FisherModel
from broker.detect.groups.sample import Sample
from broker.detect.misfit.scan import Misfit
from broker.model.manifest import PopulationSummary, Scope
from broker.model.novelty_tests import Measured, MisfitTest, NoveltyTest, RareTest
from broker.model.recipe import Recipe
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch, Preprocessing
from broker.spectra.standard import Standard
from broker.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class Population:
    summary: PopulationSummary
    recipe: Recipe
    template: Floats  # the training mean, against which partial spectra are scaled
    fisher: FisherModel
    rare_test: RareTest
    # The recipe may give every alert to Eq. 14, and then there is none of these.
    misfit: Misfit | None = None
    misfit_tests: tuple[MisfitTest, ...] = ()
    reference: Sample | None = None  # ordinary spectra, with which `watch` compares the stream

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def grid(self) -> Grid:
        return self.summary.grid

    @property
    def lines(self) -> LineList:
        return self.summary.lines

    @property
    def tests(self) -> tuple[NoveltyTest, ...]:
        return self.rare_test, *self.misfit_tests

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return preprocessing_for(self.summary, self.recipe)

    @cached_property
    def standard(self) -> Standard:
        return Standard.of(self.template, self.lines, self.preprocessing)

    @cached_property
    def examiner(self) -> Examiner | None:
        return Examiner(self.misfit, self.lines, self.preprocessing) if self.misfit else None

    def measure(self, batch: Batch) -> Measured:
        """The batch is scaled, aligned and mended in place."""
        self.standard.apply(batch)
        examination = self.examiner(batch) if self.examiner else None
        return Measured(batch, self.fisher.score(batch.flux), examination)

    def p_values(self, measured: Measured) -> Floats:
        """A row for each test. All are on the scale of the tests together, so a column's smallest is the p-value."""
        return np.array([combined(test.log_p(measured), test.share) for test in self.tests])


def preprocessing_for(scope: Scope, recipe: Recipe) -> Preprocessing:
    min_coverage = recipe.preprocessing.min_coverage * scope.usual_coverage
    own = {"grid": scope.grid, "min_coverage": min_coverage, "min_snr": scope.min_snr}
    return recipe.preprocessing.model_copy(update=own)
