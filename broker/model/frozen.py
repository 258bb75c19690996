"""A trained version: spectra in, assessments out. Files and the stream both come through here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import overload

import numpy as np

from broker.detect.phenomena.definitions import UNEXPLAINED, WRONG_REDSHIFT
from broker.model.manifest import Manifest
from broker.model.population import Population
from broker.model.preview import plain_preview
from broker.model.routing import Route, Router
from broker.model.verdicts import Decision, decide
from broker.records.assessment import Assessment, Explanation, Preview
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError

BATCH = 256  # spectra sorted by population at once, so that each gets enough to spread the cost of its calls


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    populations: Mapping[str, Population]

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def phenomena_names(self) -> tuple[str, ...]:
        """Every value that `looks_like` can have."""
        return *dict.fromkeys(each.name for each in self.manifest.phenomena), WRONG_REDSHIFT, UNEXPLAINED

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
        if isinstance(spectra, Spectrum):
            return self._with_explanation(self.assess([spectra], alert_rate)[0], spectra)
        rate = self.manifest.recipe.alert_rate if alert_rate is None else alert_rate
        if not 0 <= rate <= 1:
            raise BrokerError(f"an alert rate is a share from 0 to 1, not {rate}")
        assessments, rest, version = [], iter(spectra), self.version
        while some := list(islice(rest, BATCH)):
            for spectrum, decision in zip(some, self._decisions(some, rate), strict=True):
                assessments.append(decision.record(spectrum, version))
        return assessments

    def preview(self, spectrum: Spectrum) -> Preview:
        """Any spectrum as an alert would show it, beside the ordinary object that fits it best if there is one."""
        name = self.assess([spectrum])[0].population
        return plain_preview(spectrum, self.populations.get(name or ""))

    def specimens(self) -> list[Spectrum]:
        """For each population, a spectrum that it is sure to judge: its own mean."""
        return [_specimen(population) for population in self.populations.values()]

    @cached_property
    def _router(self) -> Router:
        return Router(self.populations.values())

    def _decisions(self, spectra: Sequence[Spectrum], rate: float) -> list[Decision]:
        queues: dict[Population, list[tuple[int, Route]]] = defaultdict(list)
        for position, spectrum in enumerate(spectra):
            for route in self._router.routes(spectrum):
                queues[route.population].append((position, route))
        decisions: dict[int, Decision] = {}
        for population, queue in queues.items():
            routed = [(spectra[position], route) for position, route in queue]
            for (position, _), decision in zip(queue, decide(population, routed, rate), strict=True):
                rival = decisions.get(position)
                decisions[position] = max(rival, decision, key=_goodness_of_fit) if rival else decision
        return [decisions.get(position) or self._unknown_class(each) for position, each in enumerate(spectra)]

    def _unknown_class(self, spectrum: Spectrum) -> Decision:
        known = ", ".join(self._router.classes)
        return Decision("out_of_scope", reason=f"declared {spectrum.spectral_class}, and the model knows {known}")

    def _with_explanation(self, assessment: Assessment, spectrum: Spectrum) -> Assessment:
        if assessment.explanation:
            return assessment
        summary = assessment.reason or "Nothing stands out"
        explanation = Explanation(summary=summary, features=[], preview=self.preview(spectrum))
        return assessment.model_copy(update={"explanation": explanation})


def _goodness_of_fit(decision: Decision) -> tuple[bool, bool, float]:
    """Of the populations that a spectrum with no class might belong to, the one that finds it least strange wins.

    One that could judge it comes before one that set it aside.
    """
    return decision.verdict in ("normal", "novel"), decision.verdict != "rejected", decision.scores.p_value or 0


def _specimen(population: Population) -> Spectrum:
    grid, training = population.grid, population.summary.training
    redshift, snr = sum(training.redshift_range) / 2, max(training.snr_range[1], 2 * population.summary.min_snr)
    return Spectrum(
        spectrum_id=f"specimen-{population.name}",
        survey=next(iter(training.surveys), None),
        spectral_class=population.summary.classes[0],
        redshift=redshift,
        wavelength=grid.wavelength(np.arange(grid.size)) * (1 + redshift),
        flux=population.template,
        ivar=np.full(grid.size, snr**2),
    )
