"""The ranges in which a spectrum departs from the model that is drawn with it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.windows import Window, evidence_under
from broker.jit import kernel
from broker.support.arrays import Floats

MOST = 6  # enough for a second galaxy's lines
NOTABLE = 4.0  # σ; the strongest is listed however weak
MINOR_SHARE = 0.25  # of the strongest one's strength, below which another is only its side effect
BROAD_PIXELS = 30  # a wider one is called broad, and needs no close-up


class Departure(NamedTuple):
    """In pixels."""

    strength: float  # signed
    peak: int
    start: int
    stop: int

    @property
    def is_broad(self) -> bool:
        return self.stop - self.start > BROAD_PIXELS


def departures(significances: Mapping[Window, Floats], residual: Floats, weights: Floats) -> list[Departure]:
    """The strongest over all scales, each once. The residual that will be drawn gives each its sign and its extent."""
    weighted = np.where(weights > 0, residual * weights, 0).astype(np.float32)
    found = (
        each for window, values in significances.items() for each in _at_one_scale(window, values, weighted, weights)
    )
    kept: list[Departure] = []
    for each in sorted(found, key=lambda each: -abs(each.strength)):
        if kept and abs(each.strength) < max(NOTABLE, MINOR_SHARE * abs(kept[0].strength)):
            break
        is_new = all(each.stop <= other.start or other.stop <= each.start for other in kept)
        if is_new and np.nansum(residual[each.start : each.stop]) * each.strength > 0:
            kept.append(each)
    return kept[:MOST]


def binned(window: Window, row: Floats) -> Floats:
    return np.add.reduceat(row, np.arange(0, len(row), window.width)) if window.width > 1 else row


def _at_one_scale(window: Window, significances: Floats, weighted: Floats, weights: Floats) -> Iterator[Departure]:
    score, information = evidence_under(window, binned(window, weighted), binned(window, weights))
    drawn = score / np.maximum(information, np.float32(1e-9))
    heights, width = abs(significances) * (significances * drawn > 0), window.width
    for rank in range(MOST):
        peak = int(heights.argmax())
        if not heights[peak] > (NOTABLE if rank else 0):
            return
        start, stop = _half_height(drawn, peak)
        heights[start:stop] = 0
        middle = (start + stop) * width // 2 if (stop - start) * width > BROAD_PIXELS else peak * width + width // 2
        yield Departure(
            float(significances[peak]), min(middle, len(weights) - 1), start * width, min(stop * width, len(weights))
        )


@kernel
def _half_height(values: Floats, peak: int) -> tuple[int, int]:
    start, stop = peak, peak + 1
    while start > 0 and values[start - 1] / values[peak] >= 0.5:
        start -= 1
    while stop < len(values) and values[stop] / values[peak] >= 0.5:
        stop += 1
    return start, stop
