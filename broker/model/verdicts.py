"""One population's verdict on each of some spectra."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pydantic_core import to_json

from broker.model.explain import explain, misfit_account, rare_account
from broker.model.novelty_tests import Measured, MisfitTest, NoveltyTest
from broker.model.population import Population
from broker.model.routing import Route
from broker.records.assessment import Assessment, Explanation, Flag, Verdict
from broker.spectra.faults import Fault
from broker.spectra.preprocess import Batch, preprocess
from broker.spectra.spectrum import Spectrum

ALERT_BYTES = 26_800  # for the sender's fields and the preview; with the rest, an alert stays under 30 kB
LEAST_LEFT = 0.5  # of the least coverage, once faults are masked
LOCAL = Fault.SPIKE | Fault.SKY_RESIDUAL | Fault.ARM_STEP | Fault.DROPOUT  # faults that can leave a rim
DISTORTING = Fault.ARM_STEP | Fault.DROPOUT | Fault.EXCESS_NOISE  # faults that can change a spectrum's cluster
_NO_SIGNAL = int(Fault.NO_SIGNAL)


class Scores(NamedTuple):
    """The numbers of a score record, under its names. All are None for a spectrum that was not scored."""

    snr: float | None = None
    p_value: float | None = None
    kind: str | None = None
    fisher_score: float | None = None
    fisher_score_normalized: float | None = None
    cluster: int | None = None
    coverage: float | None = None
    velocity_offset: float | None = None
    grid: tuple[float, float, int] | None = None
    embedding: list[float] | None = None
    residual_wavelength: float | None = None
    residual_strength: float | None = None


class Decision(NamedTuple):
    verdict: Verdict
    scores: Scores = Scores()
    reason: str | None = None
    explanation: Explanation | None = None
    flags: tuple[Flag, ...] = ()
    population: str | None = None

    def record(self, spectrum: Spectrum, model_version: str) -> Assessment:
        fields = spectrum.observation() | self._asdict() | self.scores._asdict()
        return Assessment.model_validate(fields | {"model_version": model_version})


def decide(population: Population, routed: Sequence[tuple[Spectrum, Route]], rate: float) -> Iterator[Decision]:
    """A decision for each spectrum, in order. None depends on the others."""
    batch, refused = preprocess([spectrum for spectrum, _ in routed], population.preprocessing)
    rows = enumerate(zip(_scores(population, population.measure(batch)), batch.faults.tolist(), strict=True))
    for position, (spectrum, route) in enumerate(routed):
        if position in refused:
            yield Decision("rejected", reason=str(refused[position]), population=population.name)
            continue
        n, ((scores, test), faults) = next(rows)
        decision = _set_aside(scores, faults, route, rate) or _high_scorer(
            spectrum, batch[n : n + 1], scores, test, route
        )
        flags = (*_flags(faults, spectrum.noise_estimated, bool(spectrum.redshift_warning)), *route.doubts)
        yield decision._replace(flags=flags, population=population.name)


def _scores(population: Population, measured: Measured) -> Iterator[tuple[Scores, NoveltyTest]]:
    """Each row's numbers, and the test that set its p-value."""
    (batch, fisher, examination), grid, p_values = measured, population.grid, population.p_values(measured)
    tests = [population.tests[leader] for leader in p_values.argmin(axis=0).tolist()]
    columns = [
        batch.snr.round(2).tolist(),
        p_values.min(axis=0).tolist(),
        [test.kind for test in tests],
        fisher.score.tolist(),
        fisher.normalized.tolist(),
        fisher.cluster.tolist(),
        batch.coverage.round(3).tolist(),
        batch.velocity.round().tolist() if population.standard.aligner else [None] * len(batch),
        [grid.extent] * len(batch),
    ]
    if examination:
        columns.append(examination.embedding.astype(float).round(2).tolist())
        columns.append(grid.wavelength(examination.residual_pixel).round(1).tolist())
        columns.append(examination.residual_strength.astype(float).round(2).tolist())
    return zip(map(Scores, *columns), tests, strict=True)


def _set_aside(scores: Scores, faults: int, route: Route, rate: float) -> Decision | None:
    """The decision on a spectrum that raises no alert, if its numbers alone settle that."""
    settings = route.population.preprocessing
    if faults & _NO_SIGNAL:
        return Decision("artefact", Scores(scores.snr), f"no signal: S/N {scores.snr:g} is under {settings.min_snr:g}")
    if scores.p_value is None or math.isnan(scores.p_value):
        return Decision("artefact", reason="nothing is left once its faults are masked")
    if route.doubts:
        return Decision("out_of_scope", scores, "; ".join(route.doubts.values()))
    if scores.p_value > rate:
        return Decision("normal", scores)
    if (scores.coverage or 0) < LEAST_LEFT * settings.min_coverage:
        return Decision("artefact", scores, "too much of the spectrum is faulty to judge the rest")
    return None


def _high_scorer(spectrum: Spectrum, row: Batch, scores: Scores, test: NoveltyTest, route: Route) -> Decision:
    """A spectrum that scores high enough is novel, unless a fault accounts for that."""
    population, faults = route.population, Fault(int(row.faults[0]))
    names = ", ".join(_flags(faults))
    if isinstance(test, MisfitTest):
        account = misfit_account(row, population, test)
        if faults & LOCAL and account.is_remnant(row.mask[0]):
            return Decision("artefact", scores, f"all that stands out borders on a masked fault ({names})")
    elif faults & DISTORTING:
        return Decision("artefact", scores, f"a fault has put it in a rare family ({names})")
    else:
        account = rare_account(row, population, scores.cluster or 0)
    room = ALERT_BYTES - len(to_json(spectrum.observation()))
    return Decision("novel", scores, explanation=explain(account, row, population, room))


@cache
def _flags(faults: int, noise_estimated: bool = False, redshift_warning: bool = False) -> tuple[Flag, ...]:
    declared = (Flag.NOISE_ESTIMATED,) * noise_estimated + (Flag.REDSHIFT_WARNING,) * redshift_warning
    return (*(Flag[str(fault.name)] for fault in Fault(faults)), *declared)
