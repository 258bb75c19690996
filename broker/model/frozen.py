"""A trained version: spectra in, assessments out. Files and the stream both come through here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import overload

import numpy as np
from numpy.typing import NDArray

from broker.model.accounts import BUILT_IN_NAMES
from broker.model.evidence import Evidence
from broker.model.judge import Decision, judge
from broker.model.manifest import Manifest
from broker.model.population import Population
from broker.model.preview import plain_preview
from broker.model.readings import Outcome, settle
from broker.model.routing import OutOfScope, Router
from broker.records.assessment import Assessment, Explanation
from broker.records.preview import Preview
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError

BATCH = 256  # spectra sorted by population at once, so that each gets enough to spread the cost of its calls


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    populations: Mapping[str, Population]
    is_forgiving: bool = True
    fingerprints: NDArray[np.uint32] = field(default_factory=lambda: np.empty(0, np.uint32))  # of its training spectra

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def phenomena_names(self) -> tuple[str, ...]:
        """Every value that `looks_like` can have."""
        return tuple(dict.fromkeys([*(each.name for each in self.manifest.phenomena), *BUILT_IN_NAMES]))

    @cached_property
    def familiar_only(self) -> "Model":
        """The same version, to which a spectrum that none of its own populations suits is out of scope."""
        return replace(self, is_forgiving=False)

    def population(self, name: str | None = None) -> Population:
        """By its name. The records of a version that holds only one need not name it."""
        if name is None and len(self.populations) == 1:
            (name,) = self.populations
        if name is None or name not in self.populations:
            raise BrokerError(f"model {self.version} has no population {name}. It has: {', '.join(self.populations)}")
        return self.populations[name]

    @overload
    def assess(self, spectra: Iterable[Spectrum], alert_rate: float | None = None) -> list[Assessment]: ...

    @overload
    def assess(self, spectra: Spectrum, alert_rate: float | None = None) -> Assessment: ...

    def assess(
        self, spectra: Spectrum | Iterable[Spectrum], alert_rate: float | None = None
    ) -> Assessment | list[Assessment]:
        """One assessment for each spectrum, in order. None depends on the others.

        A single spectrum gets a single assessment, which has an explanation to plot whatever its verdict.
        """
        rate = self.manifest.recipe.alert_rate if alert_rate is None else alert_rate
        if not 0 <= rate <= 1:
            raise BrokerError(f"an alert rate is a share from 0 to 1, not {rate}")
        if isinstance(spectra, Spectrum):
            (outcome,) = settle([spectra], self._router, rate)
            return _with_explanation(self._record(spectra, outcome, rate), spectra, outcome)
        assessments, rest = list[Assessment](), iter(spectra)
        while some := list(islice(rest, BATCH)):
            outcomes = settle(some, self._router, rate)
            assessments += (self._record(spectrum, each, rate) for spectrum, each in zip(some, outcomes, strict=True))
        return assessments

    def preview(self, spectrum: Spectrum) -> Preview:
        """Any spectrum as an alert would show it, beside the ordinary object that fits it best if there is one."""
        (outcome,) = settle([spectrum], self._router, self.manifest.recipe.alert_rate)
        return plain_preview(spectrum, outcome if isinstance(outcome, Evidence) else None)

    def specimens(self) -> list[Spectrum]:
        """For each population, a spectrum that it is sure to judge: its own mean."""
        return [_specimen(population) for population in self.populations.values()]

    @cached_property
    def _router(self) -> Router:
        recipe = self.manifest.recipe  # The paper's method alone has no misfit test, not even a shipped one.
        return Router(self.populations.values(), recipe, forgiving=self.is_forgiving and recipe.rare_share < 1)

    def _record(self, spectrum: Spectrum, outcome: Outcome, rate: float) -> Assessment:
        if isinstance(outcome, Evidence):
            return judge(outcome, self._router, rate).record(spectrum, self.version, outcome)
        refusal = Decision("out_of_scope" if isinstance(outcome, OutOfScope) else "rejected", reason=str(outcome))
        return refusal.record(spectrum, self.version)


def _with_explanation(assessment: Assessment, spectrum: Spectrum, outcome: Outcome) -> Assessment:
    if assessment.explanation:
        return assessment
    preview = plain_preview(spectrum, outcome if isinstance(outcome, Evidence) else None)
    explanation = Explanation(summary=assessment.reason or "Nothing stands out", features=[], preview=preview)
    return assessment.model_copy(update={"explanation": explanation})


def _specimen(population: Population) -> Spectrum:
    grid, training = population.grid, population.summary.training
    redshift, snr = sum(training.redshift_range) / 2, max(training.snr_range[1], 2 * population.summary.min_snr)
    return Spectrum(
        spectrum_id=f"specimen-{population.name}",
        survey=next(iter(training.surveys), None),
        spectral_class=population.spectral_class,
        redshift=redshift,
        resolution=population.summary.resolving_power,
        wavelength=grid.wavelength(np.arange(grid.size)) * (1 + redshift),
        flux=population.template,
        ivar=np.full(grid.size, snr**2),
    )
