"""The ranges of wavelength in which an object changed."""

import numpy as np

from broker.detect.changes.comparison import Comparison
from broker.detect.changes.naming import Explanation
from broker.records.assessment import Feature
from broker.records.epoch import bin_wavelength
from broker.spectra.lines import lines_of
from broker.support.arrays import Bools

MOST_FEATURES, FEATURE_SIGMA = 4, 4.0
LINE_FOOT = 0.15
"""A named line reaches as far as it has this share of the strongest line's height."""


def window_features(comparison: Comparison) -> list[Feature]:
    """The strongest windows that lie apart."""
    middles, halves, significance, _ = comparison.windows
    strength, features = abs(significance), list[Feature]()
    least = max(FEATURE_SIGMA, strength.max() / 2)
    while len(features) < MOST_FEATURES and strength[best := strength.argmax()] >= least:
        middle, reach = 0.5 + float(middles[best]), 0.6 * float(halves[best])
        ends = _beside_a_gap(comparison, middle - reach, middle + reach, float(significance[best]))
        features.append(_feature(comparison, *ends, float(significance[best])))
        strength = np.where(abs(middles - middles[best]) <= halves + 2 * halves[best], 0, strength)
    return features


def _beside_a_gap(comparison: Comparison, start: float, stop: float, sign: float) -> tuple[float, float]:
    """A window that is centred on a gap has its evidence from the sides. This gives the stretch that has the most."""
    pull, weight, _ = comparison.residual
    if weight[int((start + stop) / 2)] > 0:
        return start, stop
    reach, bins = stop - start, np.arange(len(weight))
    sides = runs((weight > 0) & (abs(bins - (start + stop) / 2) <= reach))
    return max(sides, key=lambda side: sign * pull[slice(*side)].sum(), default=(start, stop))


def runs(chosen: Bools) -> list[tuple[int, int]]:
    """The start and stop of each run of true values."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def line_features(comparison: Comparison, explanation: Explanation) -> list[Feature]:
    """The lines of a named shape, each with its part of the significance."""
    height = abs(explanation.light)
    evidence = height**2 * comparison.residual.weight
    features = (
        _feature(
            comparison,
            start,
            stop,
            explanation.significance * float(evidence[start:stop].sum() / evidence.sum()) ** 0.5,
        )
        for start, stop in runs(height > LINE_FOOT * height.max())
    )
    return sorted((each for each in features if each.strength >= 2), key=lambda each: -each.strength)[:MOST_FEATURES]


def _feature(comparison: Comparison, start: float, stop: float, significance: float) -> Feature:
    observed = bin_wavelength(comparison.pair.first + np.array([start, stop], float))
    first, last = (observed / (1 + (comparison.redshift or 0))).round(1).tolist()
    return Feature(
        rest=(first, last),
        observed=tuple(observed.round(1).tolist()),
        sign="excess" if significance > 0 else "deficit",
        strength=round(abs(significance), 1),
        line=None if comparison.redshift is None else _line(comparison.spectral_class, first, last),
    )


def _line(spectral_class: str, first: float, last: float) -> str | None:
    """A line near the middle of a range. One that fades leaves a deficit, so the sign is no guide."""
    lines, middle = lines_of(spectral_class), (first + last) / 2
    reach = max((last - first) / 4, middle / 1000)
    near = (line.name for line in (*lines.emission, *lines.absorption) if abs(line.wavelength - middle) <= reach)
    return next(near, None)
