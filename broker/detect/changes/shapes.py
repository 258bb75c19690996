"""The known kinds of change, as shapes on the bins of an epoch."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from broker.detect.phenomena.definitions import BROAD_LINES, PROVIDED
from broker.detect.phenomena.library import Example, shipped_library
from broker.records.epoch import BIN_DEX, END_BIN, bin_wavelength
from broker.spectra.lines import LIGHT_KM_S
from broker.support.arrays import Floats

SUPERNOVA, CORONAL_LINES = "supernova", "coronal_lines"
SUPERNOVA_BINS = 4
"""A supernova's features are so broad that each value of its shape may span this many bins."""
LINE_STEPS = 4
"""Lines are placed to this fraction of a bin."""
BROAD_PROFILES = ((900, 0), (1800, 0), (3600, 0), (2400, -2000), (2400, 2000))  # σ and velocity, in km/s
NARROW_WIDTH = 250  # σ in km/s, with that of a bin
ULTRAVIOLET_HEIGHTS = {1215.7: 3, 1399.4: 0.6, 1549.5: 2, 1908.7: 0.7}
"""The broad lines of a distant quasar, beside an Hα of 1. The provided list is for galaxies, and lacks them."""


class Shape(NamedTuple):
    name: str
    """As in `looks_like`."""
    type: str | None = None
    phase: float | None = None


class Placed(NamedTuple):
    """Shapes at one redshift, one a row. Each value spans `width` bins, and the first begins `lead` bins early."""

    values: Floats
    lead: int
    width: int

    def on_bins(self, row: int, size: int) -> Floats:
        return np.repeat(self.values[row], self.width)[self.lead : self.lead + size]


class Shapes:
    """Some example supernovae, and the provided broad and coronal lines."""

    def __init__(self, supernovae: Sequence[Example]) -> None:
        spans = END_BIN // SUPERNOVA_BINS + 15  # with room for a blueshift
        rest = bin_wavelength(0.5 + np.arange(spans * SUPERNOVA_BINS))
        self.supernovae = [Shape(SUPERNOVA, each.type or None, each.known_phase) for each in supernovae]
        fluxes = [np.interp(rest, each.wavelength, each.flux / np.quantile(each.flux, 0.9)) for each in supernovae]
        self._supernovae = np.reshape(fluxes, (-1, spans, SUPERNOVA_BINS)).mean(axis=2, dtype=np.float32)
        self.lines = [Shape(BROAD_LINES)] * len(BROAD_PROFILES) + [Shape(CORONAL_LINES)]
        rest = bin_wavelength(0.5 + np.arange(len(rest) * LINE_STEPS) / LINE_STEPS)
        heights = ULTRAVIOLET_HEIGHTS | _provided_heights(BROAD_LINES)
        broad = [_lines(rest / (1 + shift / LIGHT_KM_S), heights, width) for width, shift in BROAD_PROFILES]
        self._lines = np.array([*broad, _lines(rest, _provided_heights(CORONAL_LINES), NARROW_WIDTH)], np.float32)

    def supernovae_at(self, first: int, size: int, redshift: float) -> Placed:
        start, lead = divmod(round(first - _bins_of(redshift)), SUPERNOVA_BINS)
        spans = -(-(lead + size) // SUPERNOVA_BINS)
        return Placed(self._supernovae[:, start : start + spans].copy(), lead, SUPERNOVA_BINS)

    def lines_at(self, first: int, size: int, redshift: float) -> Placed:
        start = round(LINE_STEPS * (first - _bins_of(redshift)))
        return Placed(self._lines[:, start : start + LINE_STEPS * size : LINE_STEPS].copy(), 0, 1)


@cache
def shipped_shapes() -> Shapes:
    return Shapes(shipped_library()["supernovae"])


def _provided_heights(name: str) -> dict[float, float]:
    return {line.wavelength: line.height for each in PROVIDED if each.name == name for line in each.lines}


def _bins_of(redshift: float) -> float:
    return math.log10(1 + redshift) / BIN_DEX


def _lines(rest: Floats, heights: Mapping[float, float], km_s: float) -> Floats:
    """Wings are cut, so that a line beyond the end of a spectrum leaves nothing in it."""
    distances = np.log(rest[:, None] / np.array(list(heights))) * LIGHT_KM_S / km_s
    return np.asarray(np.where(abs(distances) < 3.5, np.exp(-0.5 * distances**2), 0) @ np.array(list(heights.values())))
