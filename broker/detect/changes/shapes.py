"""The known kinds of change, as shapes on the bins of an epoch."""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from broker.records.epoch import BIN_DEX, END_BIN, bin_wavelength
from broker.spectra.lines import LIGHT_KM_S
from broker.support.arrays import Floats

SUPERNOVA_BINS = 4
"""A supernova's features are so broad that each value of its shape may span this many bins."""
LINE_STEPS = 4
"""Lines are placed to this fraction of a bin."""
BROAD_PROFILES = ((900, 0), (1800, 0), (3600, 0), (2400, -2000), (2400, 2000))  # σ and velocity, in km/s
NARROW_WIDTH = 250  # σ in km/s, with that of a bin
BROAD_HEIGHTS = {1215.7: 3, 1399.4: 0.6, 1549.5: 2, 1908.7: 0.7, 2799.1: 0.7, 4341.7: 0.15, 4862.7: 0.4, 6564.6: 1}
CORONAL_HEIGHTS = {3760.0: 0.6, 4687.0: 0.8, 5304.3: 0.6, 5722.3: 0.5, 6088.7: 0.8, 6376.3: 1, 7894.0: 0.7}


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
    """Supernovae are given at rest, as wavelengths and fluxes."""

    def __init__(self, supernovae: Iterable[tuple[Shape, Floats, Floats]]) -> None:
        rest, listed = bin_wavelength(np.arange(0.5, END_BIN + 15 * SUPERNOVA_BINS - 1)), list(supernovae)
        rest = rest[: len(rest) // SUPERNOVA_BINS * SUPERNOVA_BINS]
        self.supernovae = [shape for shape, _, _ in listed]
        fluxes = np.array(
            [np.interp(rest, wavelength, flux / np.quantile(flux, 0.9)) for _, wavelength, flux in listed]
        )
        spans = fluxes.reshape(len(listed), len(rest) // SUPERNOVA_BINS, SUPERNOVA_BINS)
        self._supernovae = spans.mean(axis=2, dtype=np.float32)
        self.lines = [Shape("broad_lines")] * len(BROAD_PROFILES) + [Shape("coronal_lines")]
        rest = bin_wavelength(0.5 + np.arange(len(rest) * LINE_STEPS) / LINE_STEPS)
        broad = [_lines(rest / (1 + shift / LIGHT_KM_S), BROAD_HEIGHTS, width) for width, shift in BROAD_PROFILES]
        self._lines = np.array([*broad, _lines(rest, CORONAL_HEIGHTS, NARROW_WIDTH)], np.float32)

    def supernovae_at(self, first: int, size: int, redshift: float) -> Placed:
        start, lead = divmod(round(first - _bins_of(redshift)), SUPERNOVA_BINS)
        spans = -(-(lead + size) // SUPERNOVA_BINS)
        return Placed(self._supernovae[:, start : start + spans].copy(), lead, SUPERNOVA_BINS)

    def lines_at(self, first: int, size: int, redshift: float) -> Placed:
        start = round(LINE_STEPS * (first - _bins_of(redshift)))
        return Placed(self._lines[:, start : start + LINE_STEPS * size : LINE_STEPS].copy(), 0, 1)


@cache
def shipped_shapes() -> Shapes:
    return Shapes([])


def _bins_of(redshift: float) -> float:
    return math.log10(1 + redshift) / BIN_DEX


def _lines(rest: Floats, heights: Mapping[float, float], km_s: float) -> Floats:
    """Wings are cut, so that a line beyond the end of a spectrum leaves nothing in it."""
    distances = np.log(rest[:, None] / np.array(list(heights))) * LIGHT_KM_S / km_s
    return np.asarray(np.where(abs(distances) < 3.5, np.exp(-0.5 * distances**2), 0) @ np.array(list(heights.values())))
