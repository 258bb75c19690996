"""The model of one population: a class of object, in a survey, over a range of redshifts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from broker.detect.calibration import combined
from broker.detect.examination import Examiner
from broker.detect.fisher.scores import FisherModel
from broker.detect.groups.sample import Sample
from broker.detect.misfit.scan import Misfit
from broker.model.manifest import PopulationSummary, Scope
from broker.model.novelty_tests import GeneralTest, Measured, NoveltyTest, RareTest, SearchTest
from broker.model.phenomena import Phenomena
from broker.model.recipe import Recipe
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch, Preprocessing
from broker.spectra.standard import Standard
from broker.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class MisfitParts:
    """What the misfit tests of a population need."""

    model: Misfit
    general_test: GeneralTest
    search_tests: tuple[SearchTest, ...]
    search_slack: Mapping[str, Floats]  # by the name of a set of examples
    reference: Sample  # ordinary spectra, with which `watch` compares the stream


@dataclass(frozen=True, eq=False)
class Population:
    summary: PopulationSummary
    recipe: Recipe
    phenomena: Phenomena
    template: Floats  # the training mean, against which spectra are scaled and aligned
    fisher: FisherModel
    rare_test: RareTest
    misfit: MisfitParts | None = None  # None where the recipe gives every alert to Eq. 14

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
    def reference(self) -> Sample | None:
        return self.misfit.reference if self.misfit else None

    @cached_property
    def tests(self) -> tuple[NoveltyTest, ...]:
        if not self.misfit:
            return (self.rare_test,)
        return self.rare_test, self.misfit.general_test, *self.misfit.search_tests

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return preprocessing_for(self.summary, self.recipe)

    @cached_property
    def standard(self) -> Standard:
        return Standard.of(self.template, self.lines, self.preprocessing)

    @cached_property
    def examiner(self) -> Examiner | None:
        if not self.misfit:
            return None
        known = self.phenomena.in_population(self.summary)
        return Examiner(self.misfit.model, self.lines, self.preprocessing, known, self.misfit.search_slack)

    def measure(self, batch: Batch, uncalibrated: Sequence[int] = ()) -> Measured:
        """The batch is scaled, aligned and mended in place. Rows that are `uncalibrated` are judged by their lines."""
        self.standard.apply(batch)
        if not (examiner := self.examiner):
            return Measured(batch, self.fisher.score(batch.flux), None)
        for n in uncalibrated:
            batch.snr[n], batch.coverage[n] = examiner.give_usual_continuum(batch.flux[n], batch.ivar[n])
        examination = examiner(batch)
        for name in examiner.continuum_statistics if uncalibrated else ():
            examination.statistics[name][list(uncalibrated)] = 0
        return Measured(batch, self.fisher.score(batch.flux), examination)

    def p_values(self, measured: Measured) -> Floats:
        """A row for each test. All are on the scale of the tests together, so a column's smallest is the p-value."""
        return np.array([combined(test.log_p(measured), test.share) for test in self.tests])


def preprocessing_for(scope: Scope, recipe: Recipe) -> Preprocessing:
    min_coverage = recipe.preprocessing.min_coverage * scope.usual_coverage
    own = {"grid": scope.grid, "min_coverage": min_coverage, "min_snr": scope.min_snr}
    return recipe.preprocessing.model_copy(update=own)
