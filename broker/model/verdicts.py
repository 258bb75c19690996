"""One population's verdict on each of some spectra."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

from pydantic_core import to_json

from broker.detect.phenomena.definitions import UNEXPLAINED, WRONG_REDSHIFT
from broker.model.explain import explain, misfit_account, rare_account
from broker.model.naming import Naming, name, p_value_of, untouched, whole_model, without_broad_lines
from broker.model.novelty_tests import Measured
from broker.model.population import Population
from broker.model.routing import Route, suits_redshift
from broker.records.assessment import Assessment, Explanation, Flag, Match, Verdict
from broker.spectra.faults import Fault
from broker.spectra.instruments import doubts_redshift
from broker.spectra.preprocess import Batch, preprocess
from broker.spectra.spectrum import Spectrum

ALERT_BYTES = 26_800  # for the sender's fields and the preview; with the rest, an alert stays under 30 kB
LEAST_LEFT = 0.5  # of the least coverage, once faults are masked
LOCAL = Fault.SPIKE | Fault.SKY_RESIDUAL | Fault.ARM_STEP | Fault.DROPOUT  # faults that can leave a rim
DISTORTING = Fault.ARM_STEP | Fault.DROPOUT | Fault.EXCESS_NOISE  # faults that can change a spectrum's cluster
_DECLARED = (Flag.NOISE_ESTIMATED, Flag.REDSHIFT_WARNING, Flag.UNCALIBRATED, Flag.BROAD_LINES_EXPECTED)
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
    looks_like: str | None = None
    match: Match | None = None
    flags: tuple[Flag, ...] = ()
    population: str | None = None

    def record(self, spectrum: Spectrum, model_version: str) -> Assessment:
        fields = spectrum.observation() | self._asdict() | self.scores._asdict()
        return Assessment.model_validate(fields | {"model_version": model_version})


def decide(population: Population, routed: Sequence[tuple[Spectrum, Route]], rate: float) -> Iterator[Decision]:
    """A decision for each spectrum, in order. None depends on the others."""
    batch, refused = preprocess([spectrum for spectrum, _ in routed], population.preprocessing)
    usable = [spectrum for position, (spectrum, _) in enumerate(routed) if position not in refused]
    uncalibrated = [n for n, spectrum in enumerate(usable) if not spectrum.flux_calibrated]
    scored = _scores(population, population.measure(batch, uncalibrated), uncalibrated)
    rows = enumerate(zip(scored, batch.faults.tolist(), strict=True))
    for position, (spectrum, route) in enumerate(routed):
        if position in refused:
            yield Decision("rejected", reason=str(refused[position]), population=population.name)
            continue
        n, (scores, faults) = next(rows)
        decision = _set_aside(spectrum, scores, faults, route)
        if not decision and (route.broad_lines_expected or (scores.p_value or 0) <= rate):
            decision = _looked_into(spectrum, batch[n : n + 1], scores, route, rate)
        elif decision and decision.verdict == "out_of_scope" and list(route.doubts) == [Flag.UNFAMILIAR_REDSHIFT]:
            decision = _if_only_misplaced(spectrum, batch[n : n + 1], scores, route, rate) or decision
        decision = decision or Decision("normal", scores)
        declared = spectrum.noise_estimated, bool(spectrum.redshift_warning), not spectrum.flux_calibrated
        flags = decision.flags or (*_flags(faults, *declared, route.broad_lines_expected), *route.doubts)
        yield decision._replace(flags=flags, population=population.name)


def _scores(population: Population, measured: Measured, uncalibrated: list[int]) -> Iterator[Scores]:
    (batch, fisher, examination), grid, p_values = measured, population.grid, population.p_values(measured)
    assert fisher
    if examination:
        p_values[population.tests.index(population.rare_test), uncalibrated] = 1  # Eq. 14 is mostly about the continuum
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
    return map(Scores, *columns)


def _set_aside(spectrum: Spectrum, scores: Scores, faults: int, route: Route) -> Decision | None:
    """The decision on a spectrum that could not have alerted, however strange it looked."""
    settings = route.population.preprocessing
    if faults & _NO_SIGNAL:
        return Decision("artefact", Scores(scores.snr), f"no signal: S/N {scores.snr:g} is under {settings.min_snr:g}")
    if scores.p_value is None or math.isnan(scores.p_value):
        return Decision("artefact", reason="nothing is left once its faults are masked")
    if route.doubts:
        return Decision("out_of_scope", scores, "; ".join(route.doubts.values()))
    if (scores.coverage or 0) < LEAST_LEFT * settings.min_coverage:
        return Decision("artefact", scores, "too much of the spectrum is faulty to judge the rest")
    if not route.population.misfit and (route.broad_lines_expected or not spectrum.flux_calibrated):
        why = "an active nucleus" if route.broad_lines_expected else "a flux that is not calibrated"
        return Decision("out_of_scope", scores, f"the model has only Eq. 14, which cannot allow for {why}")
    return None


def _looked_into(spectrum: Spectrum, row: Batch, scores: Scores, route: Route, rate: float) -> Decision | None:
    """A spectrum that scores high enough is novel, unless a fault, or what its sender said of it, accounts for that."""
    population, faults = route.population, Fault(int(row.faults[0]))
    names, state = ", ".join(_flags(faults)), untouched(row, population) if population.misfit else None
    if state and route.broad_lines_expected:
        state = without_broad_lines(state, spectrum, population)
        scores = scores._replace(p_value=p_value_of(state, population), kind="misfit")
    if (p_value := scores.p_value or 0) > rate:
        return Decision("normal", scores)
    if scores.kind == "rare" and faults & DISTORTING:
        return Decision("artefact", scores, f"a fault has put it in a rare family ({names})")
    naming = name(state, spectrum, population, p_value) if state else Naming(UNEXPLAINED)
    if naming.looks_like == WRONG_REDSHIFT and (corrected := _corrected(spectrum, naming, route, rate)):
        return corrected
    if state and scores.kind == "misfit":
        account = misfit_account(naming.left or state, population)
        if naming.host is None and faults & LOCAL and account.is_remnant(row.mask[0]):
            return Decision("artefact", scores, f"all that stands out borders on a masked fault ({names})")
        account = account._replace(model=whole_model(account.model, naming.left or state, population))
    else:
        account = rare_account(row, population, scores.cluster or 0)
    room = ALERT_BYTES - len(to_json(spectrum.observation()))
    return Decision(
        "novel",
        scores,
        None,
        explain(account, naming, spectrum, row, population, room),
        naming.looks_like,
        naming.match,
    )


def _if_only_misplaced(spectrum: Spectrum, row: Batch, scores: Scores, route: Route, rate: float) -> Decision | None:
    """A redshift that is out of scope may be wrong, if the pipeline doubted it too."""
    population = route.population
    if not (population.misfit and doubts_redshift(spectrum.survey, spectrum.redshift_warning)):
        return None
    naming = name(untouched(row, population), spectrum, population, scores.p_value or 0)
    return _corrected(spectrum, naming, route, rate) if naming.looks_like == WRONG_REDSHIFT else None


def _corrected(spectrum: Spectrum, naming: Naming, route: Route, rate: float) -> Decision | None:
    """Where the pipeline doubted its own redshift and the object is ordinary at the better one, there is no news."""
    if not (naming.match and doubts_redshift(spectrum.survey, spectrum.redshift_warning)):
        return None
    moved = spectrum.model_copy(update={"redshift": naming.match.redshift, "redshift_warning": 0})
    (decision,) = decide(route.population, [(moved, route._replace(doubts={}))], rate)
    if decision.verdict != "normal" or not suits_redshift(route.population, moved.redshift or 0):
        return None
    flags = (*decision.flags, Flag.REDSHIFT_WARNING, Flag.REDSHIFT_CORRECTED)
    return decision._replace(match=naming.match, flags=flags, scores=decision.scores._replace(velocity_offset=None))


@cache
def _flags(faults: int, *declared: bool) -> tuple[Flag, ...]:
    """The flags of some fault bits, and of as many of _DECLARED as are given."""
    return (*(Flag[str(fault.name)] for fault in Fault(faults)), *compress(_DECLARED, declared))
