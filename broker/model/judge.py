"""From evidence to a verdict, by rules that are tried in order."""

import math
from functools import cache
from itertools import compress
from typing import NamedTuple

from broker.detect.archetypes.finder import Candidate
from broker.detect.phenomena.definitions import UNEXPLAINED
from broker.model.accounts import rival_accounts
from broker.model.describe import describe, match_of
from broker.model.evidence import Evidence, Scores
from broker.model.pictures import Picture
from broker.model.routing import Router
from broker.records.assessment import Assessment, Explanation, Flag, Match, Verdict
from broker.spectra.faults import Fault
from broker.spectra.spectrum import Spectrum

LEAST_LEFT = 0.5  # of the least coverage, once faults are masked
MAIN_SHARE = 0.6  # of the strongest feature's strength, above which another might have raised the alert alone
RIM = 2  # pixels from a mask within which a peak may be the rest of what was masked
LOCAL = Fault.SPIKE | Fault.SKY_RESIDUAL | Fault.ARM_STEP | Fault.DROPOUT  # faults that can leave a rim
DISTORTING = Fault.ARM_STEP | Fault.DROPOUT | Fault.EXCESS_NOISE  # faults that can change a spectrum's cluster
_DECLARED = (Flag.NOISE_ESTIMATED, Flag.REDSHIFT_WARNING, Flag.UNCALIBRATED, Flag.FORGIVING)
_NO_SIGNAL = int(Fault.NO_SIGNAL)


class Decision(NamedTuple):
    verdict: Verdict
    scores: Scores = Scores()
    reason: str | None = None
    explanation: Explanation | None = None
    looks_like: str | None = None
    match: Match | None = None
    picture: Picture | None = None

    def record(self, spectrum: Spectrum, model_version: str, evidence: Evidence | None = None) -> Assessment:
        fields = spectrum.observation() | self._asdict() | self.scores._asdict() | {"model_version": model_version}
        if evidence:
            fields |= {"population": evidence.population.name, "flags": _flags_of(evidence, self.match, self.picture)}
        return Assessment.model_validate(fields)


def judge(evidence: Evidence, router: Router, rate: float) -> Decision:
    scores, population, found = evidence.scores, evidence.population, evidence.reading.found
    if evidence.faults & _NO_SIGNAL:
        why = f"no signal: S/N {scores.snr:g} is under {population.summary.min_snr:g}, and no line stands out"
        return Decision("artefact", Scores(scores.snr), why)
    if math.isnan(p_value := evidence.p_value):
        return Decision("artefact", reason="nothing is left once its faults are masked")
    if p_value != scores.p_value:
        scores = scores._replace(p_value=p_value)
    if (scores.coverage or 0) < LEAST_LEFT * population.preprocessing.min_coverage:
        return Decision("artefact", scores, "too much of the spectrum is faulty to judge the rest")
    if not (population.misfit or evidence.spectrum.flux_calibrated):
        return Decision("out_of_scope", scores, "the model has only Eq. 14, which needs a calibrated flux")
    if p_value > rate and not evidence.is_placed:
        return Decision("out_of_scope", scores, "no redshift could be found: no ordinary object or transient fits")
    if p_value > rate:
        return Decision("normal", scores, match=found and _match_at(found))

    faults = ", ".join(_flags(evidence.faults))
    if scores.kind == "rare" and evidence.faults & DISTORTING:
        return Decision("artefact", scores, f"a fault has put it in a rare family ({faults})")
    accounts = rival_accounts(evidence, router)
    best = next(each for each in accounts if each.is_credible or each.name == UNEXPLAINED)
    picture = best.draw()
    if best.name == UNEXPLAINED and evidence.faults & LOCAL and _is_a_rim(picture):
        return Decision("artefact", scores, f"all that stands out borders on a masked fault ({faults})")
    match = match_of(best, [each for each in accounts if each is not best], evidence)
    return Decision("novel", scores, None, describe(best, match, picture, evidence), best.name, match, picture)


def _match_at(found: Candidate) -> Match:
    rounded = round(found.redshift, 5), round(found.redshift_error, 5), round(found.probability, 3)
    return Match(redshift=rounded[0], redshift_error=rounded[1], confidence=rounded[2])


def _is_a_rim(picture: Picture) -> bool:
    """Whether every main feature is narrow and peaks right beside masked pixels."""
    found = picture.departures
    main = [each for each in found if abs(each.strength) > MAIN_SHARE * abs(found[0].strength)]
    beside = (
        not each.is_broad and not picture.ivar[max(each.peak - RIM, 0) : each.peak + RIM + 1].all() for each in main
    )
    return bool(main) and not picture.caption and all(beside)


def _flags_of(evidence: Evidence, match: Match | None, picture: Picture | None) -> tuple[Flag, ...]:
    """The faults are those of the fit that is drawn. To a wrong one, a transient's troughs look like dropouts."""
    spectrum, reading, fitted = evidence.spectrum, evidence.reading, picture.judged if picture else evidence
    declared = spectrum.noise_estimated, bool(spectrum.redshift_warning), not spectrum.flux_calibrated
    flags = (*_flags(fitted.faults if fitted else 0, *declared, reading.is_forgiving), *reading.flags)
    if reading.found and match and match.redshift is not None:
        return (*flags, Flag.REDSHIFT_CORRECTED if spectrum.has_redshift else Flag.REDSHIFT_FOUND)
    return flags


@cache
def _flags(faults: int, *declared: bool) -> tuple[Flag, ...]:
    """The flags of some fault bits, and of as many of _DECLARED as are given."""
    return (*(Flag[str(fault.name)] for fault in Fault(faults)), *compress(_DECLARED, declared))
