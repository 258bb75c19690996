"""The model of one population: a class of object, in a survey, over a range of redshifts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from broker.detect.calibration import combined
from broker.detect.examination import Examiner
from broker.detect.fisher.scores import FisherModel
from broker.detect.groups.sample import Sample
from broker.detect.misfit.scan import Misfit
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import Example
from broker.detect.phenomena.searches import SearchModel
from broker.detect.phenomena.templates import Templates
from broker.model.manifest import PopulationSummary, Scope
from broker.model.novelty_tests import GeneralTest, Measured, NoveltyTest, RareTest, SearchTest
from broker.model.phenomena import Phenomena
from broker.model.recipe import Recipe
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch, Preprocessing
from broker.spectra.standard import Standard
from broker.support.arrays import Floats

LEAST_ERROR_KM_S = 250  # in a redshift that counts as wrong: about where the fit of a small velocity gives out


@dataclass(frozen=True, eq=False)
class MisfitParts:
    """What the misfit tests of a population need."""

    model: Misfit
    general_test: GeneralTest
    search_tests: tuple[SearchTest, ...]
    search_model: SearchModel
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
        return Examiner(self.misfit.model, self.lines, self.preprocessing, known, self.misfit.search_model)

    @cached_property
    def own_features(self) -> Templates:
        """The mean with and without its emission lines, at any other redshift that overlaps the grid well."""
        assert self.misfit
        grid, split, sharp = self.grid, self.misfit.model.split, not self.lines.features_anywhere
        means = [split.guide, split.template - split.guide + 1][: 2 if sharp and len(split.strong_lines) else 1]
        reach = 0.6 * grid.size * self.summary.usual_coverage * grid.km_s
        anywhere = Phenomenon(
            name="itself",
            spectra="mean",
            share=0,
            sharp_features=sharp,
            velocities_km_s=(-reach, reach),
            least_velocity_km_s=LEAST_ERROR_KM_S,
        )
        return Templates(
            anywhere, [Example("", "", np.nan, grid.wavelength(np.arange(grid.size)), mean) for mean in means], grid
        )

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
