"""How to present a preview: what each view of it must hold, and the words for what was left out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker.records.filter_values import Range
from broker.records.preview import Feature, Preview
from broker.support.arrays import Floats

CONTEXT, CONTEXT_POINTS = 45.0, 12
"""A close-up has at least so many Å on each side, and so many points, which reach across gaps and coarse bins."""
NARROW = 0.007
"""The width of a feature, as a share of its wavelength, above which narrow lines within it are not the feature."""
CONTINUUM_REACH = 0.03
"""The continuum under a point is the model's median within this share of its wavelength."""


class View(NamedTuple):
    span: Range
    upper: Range
    """The heights of the panel that has the spectrum."""
    lower: Range
    """Those of the panel that has the residual."""


def whole_view(preview: Preview, features: Sequence[Feature]) -> View:
    """All that has a flux. It is scaled to what the spectrum looks like, or else to its strongest feature."""
    seen = _seen(preview)
    subject = features[0].rest if features and not preview.component else None
    return _view(preview, (seen[0], seen[-1]), subject, 0.03 if preview.component else 0.015)


def close_view(preview: Preview, feature: Feature) -> View:
    (first, last), seen = feature.rest, _seen(preview)
    context = max(CONTEXT, 0.8 * (last - first))
    start = min([first - context, *seen[seen < first][-CONTEXT_POINTS:]])
    stop = max([last + context, *seen[seen > last][:CONTEXT_POINTS]])
    span = max(start, min(first, seen[0]) - CONTEXT), min(stop, max(last, seen[-1]) + CONTEXT)
    return _view(preview, span, feature.rest, 0.3)


def left_out_words(preview: Preview, factor: float = 1) -> str:
    """Such as "Not judged: 5410–5420 Å, 5712–5725 Å (a bright sky line)". Wavelengths are times the factor."""
    spans = defaultdict(list)
    for stretch in sorted(preview.left_out, key=lambda each: each.span[0] - each.span[1]):
        spans[stretch.reason].append([end * factor for end in stretch.span])
    parts = [f"{', '.join(f'{a:.0f}–{b:.0f} Å' for a, b in sorted(each))} ({why})" for why, each in spans.items()]
    return f"Not judged: {'; '.join(parts)}." if parts else ""


def _points(preview: Preview) -> tuple[Floats, Floats]:
    """The wavelength and flux of all points, judged or not, in order."""
    parts = [(preview.wavelength, preview.flux), *((each.wavelength, each.flux) for each in preview.left_out)]
    points = np.hstack([np.array(part, float) for part in parts])
    wavelength, flux = points[:, points[0].argsort()]
    return wavelength, flux


def _seen(preview: Preview) -> Floats:
    wavelength, flux = _points(preview)
    return np.asarray(wavelength[np.isfinite(flux)])


def _view(preview: Preview, span: Range, subject: Range | None, cut: float) -> View:
    """Other lines may run off the top, so that they don't flatten the subject. `cut` is their share of the span."""
    x, flux, noise = (np.array(each, float) for each in (preview.wavelength, preview.flux, preview.noise))
    model = np.where(np.isnan(flux), np.nan, preview.model or flux)
    upper, lower = [(x, flux), (x, model)], [(x, flux - model), (x, noise), (x, -noise)]
    upper_kept = _extremes([*upper, _points(preview)] if cut < 0.1 else upper, span, cut)
    lower_kept = _extremes(lower, span, cut)
    is_narrow = subject is not None and subject[1] - subject[0] < NARROW * subject[0]
    if subject:
        # Only emission is tall enough to flatten anything, so a dip is always kept whole.
        upper_kept += [*_extremes(upper, subject, 0 if is_narrow else 0.25), *_extremes(upper, subject, 0)[::2]]
        lower_kept += _extremes(lower, subject, 0 if is_narrow else 0.25)
    if preview.component and not is_narrow:
        first, last = subject or span
        added = np.where(np.isfinite(flux) & (first <= x) & (x <= last), preview.component, 0)
        peak = abs(added).argmax()
        if added[peak]:
            near = x[peak] * (1 - CONTINUUM_REACH), x[peak] * (1 + CONTINUUM_REACH)
            upper_kept += [level + added[peak] for level in _extremes([(x, model)], near, 0.5)]
            lower_kept.append(added[peak])
    upper_ends = _extremes([*upper, _points(preview)], span, 0)
    return View(span, _with_room(upper_kept, upper_ends), _with_room(lower_kept, _extremes(lower, span, 0)))


def _extremes(curves: Sequence[tuple[Floats, Floats]], span: Range, cut: float) -> list[float]:
    """Each curve's lowest and highest value, but for a share `cut` of the wavelengths at each end."""
    found = []
    for x, y in curves:
        if (inside := np.isfinite(y) & (span[0] <= x) & (x <= span[1])).any():
            widths = np.gradient(x)[inside] if len(x) > 1 else None
            found += np.quantile(y[inside], [cut, 1 - cut], weights=widths, method="inverted_cdf").tolist()
    return found


def _with_room(kept: list[float], ends: list[float]) -> Range:
    if not kept:
        return 0, 2
    low, high = min(kept), max(kept)
    room = high - low or 1
    return max(min(ends), low - 0.4 * room) - 0.05 * room, min(max(ends), high + 0.6 * room) + 0.05 * room
