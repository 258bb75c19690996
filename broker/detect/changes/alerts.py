"""The alert for an object that has changed."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from broker.detect.changes.comparison import Comparison
from broker.detect.changes.history import Judgement
from broker.detect.changes.naming import Explanation, explain, features_of
from broker.detect.changes.pair import pair_up
from broker.detect.phenomena.definitions import BROAD_LINES, UNEXPLAINED
from broker.records.alert import Alert, alert_id
from broker.records.assessment import Match
from broker.records.change import Change, Visit
from broker.records.epoch import Epoch, EpochHeader
from broker.records.preview import Feature, LeftOut, Preview
from broker.spectra.classes import population_name
from broker.spectra.instruments import survey_name
from broker.support.arrays import Floats

MOST_VISITS = 12
MOST_POINTS, MOST_GAPS = 600, 16
"""These three keep an alert under 30 kB."""
NOTABLE_FACTOR = 1.3
"""A smaller change in brightness is within what calibration and the fibre's place do, and is not mentioned."""


def changed_alert_id(later: EpochHeader) -> str:
    """It is the same for every model, so that no change is told twice."""
    return alert_id(f"{later.purpose}\n{survey_name(later.survey)}\n{later.spectrum_id}", "changed")


def changed_alert(
    judgement: Judgement, epochs: Sequence[Epoch], model_version: str, received_at: datetime | None = None
) -> Alert:
    """`epochs` is the object's history."""
    earlier, later, comparison = judgement.earlier.header, judgement.later.header, judgement.comparison
    explanation, ratio = explain(comparison), comparison.pair.brightness_ratio
    in_flux = bool(explanation.in_flux) if explanation else judgement.test == "brightness"
    features = [] if in_flux and not explanation else features_of(comparison, explanation)
    preview, earlier_flux = _preview(comparison, explanation, in_flux=in_flux)
    change = Change(
        earlier=_visit(judgement.earlier, judgement.earlier),
        days=days_between(earlier, later),
        brightness_ratio=ratio and round(ratio, 3),
        direction=None if explanation is None else "appeared" if explanation.significance > 0 else "faded",
        earlier_flux=earlier_flux,
        history=[_visit(each, judgement.earlier) for each in _latest(epochs, judgement)],
    )
    return Alert(
        **later.observation() | {"redshift": comparison.redshift},
        alert_id=changed_alert_id(later),
        kind="changed",
        model_version=model_version,
        population=population_name(survey_name(later.survey), comparison.spectral_class),
        p_value=judgement.p_value,
        summary=_summary(judgement, explanation, features),
        issued_at=datetime.now(UTC),
        received_at=received_at,
        looks_like=explanation.phenomenon.name if explanation else UNEXPLAINED,
        match=explanation and _match(explanation, comparison),
        features=features,
        preview=preview,
        change=change,
    )


def days_between(earlier: EpochHeader, later: EpochHeader) -> float | None:
    if earlier.observed_at and later.observed_at:
        return round((later.observed_at - earlier.observed_at) / timedelta(days=1), 2)
    return None


def _latest(epochs: Sequence[Epoch], judgement: Judgement) -> list[Epoch]:
    compared = judgement.earlier, judgement.later
    return [each for at, each in enumerate(epochs) if at >= len(epochs) - MOST_VISITS or each in compared]


def _visit(epoch: Epoch, reference: Epoch) -> Visit:
    pair = pair_up(reference, epoch)
    ratio = pair.brightness_ratio if pair else None
    return Visit.model_validate(epoch.header.observation() | {"brightness": ratio and round(ratio, 3)})


def _match(explanation: Explanation, comparison: Comparison) -> Match:
    seen, example = comparison.residual.weights > 0, explanation.example
    light, later = abs(float(explanation.light[seen].mean())), float(comparison.pair.later[seen].mean())
    whole = later if explanation.significance > 0 else later + light
    return Match(
        significance=round(abs(explanation.significance), 1),
        light_share=round(light / whole, 3) if whole > 0 else None,
        runner_up=explanation.runner_up,
        type=(example.type or None) if example else None,
        phase=example.known_phase if example else None,
    )


def _preview(
    comparison: Comparison, explanation: Explanation | None, *, in_flux: bool
) -> tuple[Preview, list[float | None]]:
    """The preview, and the earlier flux as it was observed. Long spectra are thinned to keep the alert small."""
    pair = comparison.pair
    seen, ratio = comparison.residual.weights > 0, pair.brightness_ratio or 1
    earlier = pair.earlier / ratio
    if in_flux:
        difference, noise = pair.later - earlier, np.hypot(pair.later_noise, pair.earlier_noise / ratio)
    else:
        light = explanation.light if explanation else np.zeros_like(pair.later)
        difference, noise = (
            comparison.residual.left_beside(light),
            np.where(seen, comparison.residual.weights, 1) ** -0.5,
        )
    inside = np.flatnonzero(seen)
    points = np.arange(inside[0], inside[-1] + 1, 1 + (inside[-1] - inside[0]) // MOST_POINTS)

    def listed(values: Floats) -> list[float | None]:
        rounded = values[points].astype(float).round(3).tolist()
        return [value if known else None for value, known in zip(rounded, seen[points].tolist(), strict=True)]

    model = np.interp(points, inside, (pair.later - difference)[inside])
    wavelength = pair.wavelength[points] / (1 + (comparison.redshift or 0))
    preview = Preview(
        wavelength=wavelength.round(1).tolist(),
        flux=listed(pair.later),
        model=model.round(3).tolist(),
        noise=listed(noise),
        redshift=comparison.redshift or 0,
        frame="observed" if comparison.redshift is None else "rest",
        left_out=_gaps(comparison),
    )
    return preview, listed(earlier)


def _gaps(comparison: Comparison) -> list[LeftOut]:
    """The widest stretches that were not compared, with the later epoch's flux where both epochs have pixels."""
    pair, compared, gaps = comparison.pair, comparison.residual.weights > 0, []
    wavelength = (pair.wavelength / (1 + (comparison.redshift or 0))).round(1)
    runs = np.flatnonzero(np.diff(compared, prepend=True, append=True)).reshape(-1, 2).tolist()
    for start, stop in sorted(sorted(runs, key=lambda run: run[0] - run[1])[:MOST_GAPS]):
        shared = start + np.flatnonzero(pair.later_noise[start:stop])
        reason = "a sky line or band, or a fault in one epoch" if len(shared) else "one epoch has no good pixels"
        gaps.append(
            LeftOut(
                span=(wavelength[max(start - 1, 0)], wavelength[min(stop, len(compared) - 1)]),
                reason=reason if start > 0 and stop < len(compared) else "the end of one epoch",
                wavelength=wavelength[shared].tolist(),
                flux=pair.later[shared].astype(float).round(3).tolist(),
            )
        )
    return gaps


def _summary(judgement: Judgement, explanation: Explanation | None, features: list[Feature]) -> str:
    ratio, earlier, later = judgement.comparison.pair.brightness_ratio, judgement.earlier.header, judgement.later.header
    brightness = ""
    if ratio and max(ratio, 1 / ratio) >= NOTABLE_FACTOR:
        brightness = f"{max(ratio, 1 / ratio):.1f} times {'brighter' if ratio > 1 else 'fainter'}"
    if explanation:
        what = _named(explanation)
    elif judgement.test == "brightness":
        what = "The continuum changed"
    elif features:
        feature, frame = features[0], " (observed)" if judgement.comparison.redshift is None else ""
        place = f"{sum(feature.rest) / 2:.0f} Å{frame}" + (f" ({feature.line})" if feature.line else "")
        what = f"{'More' if feature.sign == 'excess' else 'Less'} light at {place}"
    else:
        what = "The spectrum changed"
    if earlier.observed_at and later.observed_at:
        when = f"between {earlier.observed_at.astimezone(UTC):%F} and {later.observed_at.astimezone(UTC):%F}"
    else:
        when = "since an earlier spectrum"
    return f"{what} {when}" + (f"; it is {brightness}" if brightness else "")


def _named(explanation: Explanation) -> str:
    phenomenon, example, appeared = explanation.phenomenon, explanation.example, explanation.significance > 0
    if phenomenon.name == BROAD_LINES:
        # Only the difference is measured, so the weaker epoch may have broad lines too.
        return f"Broad lines {'strengthened' if appeared else 'weakened'}"
    words = phenomenon.words
    if phenomenon.is_learnt and example:
        words = f"a {'superluminous' if example.type == 'SLSN' else f'type {example.type}'} {words}"
    return f"{words[:1].upper()}{words[1:]} {'appeared' if appeared else 'faded'}"
