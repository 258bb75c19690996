"""Settle how each spectrum is to be read. Most are examined once, as they were declared."""

from collections.abc import Sequence

from broker.model.evidence import LIKELY, Evidence, examine
from broker.model.forgiving import COARSE_BELOW
from broker.model.routing import OutOfScope, Reading, Router, finder_for
from broker.records.assessment import SURE
from broker.spectra.classes import QSO
from broker.spectra.instruments import doubts_redshift
from broker.spectra.resolution import resolving_power
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Cause, Rejection

BLURS = (350, 120)  # resolving powers that are tried, where fine pixels may hold a coarse spectrum
Outcome = Evidence | Rejection | OutOfScope


def settle(spectra: Sequence[Spectrum], router: Router, rate: float) -> list[Outcome]:
    """The evidence on which to judge each spectrum, or why there is none."""
    outcomes: dict[int, Outcome] = {}
    readings: dict[int, Reading] = {}
    for position, spectrum in enumerate(spectra):
        try:
            readings[position] = router.first(spectrum)
        except (Rejection, OutOfScope) as refusal:
            outcomes[position] = refusal
    while readings:
        tried, readings = readings, {}
        examined = examine([spectra[position] for position in tried], list(tried.values()))
        for (position, reading), outcome in zip(tried.items(), examined, strict=True):
            outcomes[position] = outcome
            try:
                if better := _better_reading(spectra[position], reading, outcome, router, rate):
                    readings[position] = better
            except OutOfScope as refusal:  # What a version's own population has judged stays judged.
                outcomes[position] = outcome if isinstance(outcome, Evidence) else refusal
    return [outcomes[position] for position in range(len(spectra))]


def _better_reading(
    spectrum: Spectrum, reading: Reading, outcome: Evidence | Rejection, router: Router, rate: float
) -> Reading | None:
    """Each step leads from a declared redshift to a found one, or to a more forgiving population, so they end."""
    if isinstance(outcome, Rejection):
        is_short = outcome.cause == Cause.LOW_COVERAGE and not reading.is_forgiving
        return router.forgivingly(spectrum, reading, resolving_power(spectrum)) if is_short else None
    spectrum = outcome.spectrum
    if spectrum.redshift_warning and doubts_redshift(spectrum.survey, spectrum.redshift_warning) and outcome.elsewhere:
        return router.as_found(spectrum, outcome.elsewhere)
    if reading.is_forgiving and outcome.p_value <= rate and (blurred := _as_blurred(outcome, router)):
        return blurred
    if (outcome.scores.p_value or 0) > rate:  # A forgiving population may excuse even a wrong redshift.
        is_misplaced = reading.is_forgiving and outcome.elsewhere and outcome.elsewhere.probability > SURE
        return router.as_found(spectrum, outcome.elsewhere) if is_misplaced and outcome.elsewhere else None
    if reading.is_forgiving:
        return None
    is_far_fainter = (outcome.scores.snr or 0) < min(1, reading.population.summary.training.snr_range[0] / 2)
    return (
        router.forgivingly(spectrum, reading, resolving_power(spectrum))
        if reading.is_tentative or is_far_fainter
        else None
    )


def _as_blurred(evidence: Evidence, router: Router) -> Reading | None:
    """At a far lower resolution than its pixels allow, if it is likely an ordinary object there and fits best so."""
    spectrum, reading, own = evidence.spectrum, evidence.reading, evidence.population.spectral_class
    if resolving_power(spectrum) < COARSE_BELOW:
        return None
    fits = []
    for copy in (spectrum, *(spectrum.model_copy(update={"resolution": power}) for power in BLURS)):
        found = finder_for(copy).find(None if reading.found else reading.redshift)
        fits += [(each, copy) for each in found if reading.found or each.spectral_class == own][:1]
    best, copy = max(fits, key=lambda fit: fit[0].share, default=(None, spectrum))
    if copy is spectrum or not best or best.probability < LIKELY or best.spectral_class == QSO:  # Its lines are wide.
        return None
    coarse = router.as_found(copy, best) if reading.found else router.forgivingly(copy, reading, resolving_power(copy))
    return coarse and coarse._replace(resolution=copy.resolution)
