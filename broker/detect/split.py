"""Split a spectrum into its broad shape and its narrow features, each with its own noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from broker.arrays import Floats, Ints
from broker.detect.windows import convolve, gaussian
from broker.jit import kernel
from broker.spectra.grid import Grid
from broker.spectra.lines import STRONG_EMISSION, WEAK_EMISSION

BIN = 24  # pixels: 1,700 km/s on the default grid
SMOOTHING = gaussian(1.7)  # over bins: wide enough that the continuum does not follow a 500 km/s line
RIPPLE = np.float32(0.04)  # how far an ordinary pixel strays from the continuum, in units of the median
OUTLIER = np.float32(2.0)  # σ at which a pixel has a quarter of its say in the continuum
FAINTEST = np.float32(0.15)  # of the median; contrast against a fainter continuum would be all noise
KNEE = np.float32(1.5)  # contrast above this is compressed, so that weak and huge lines can share a basis
FLUX_ERROR = np.float32(0.005)  # no pixel is trusted better than this
FIT_ERROR = np.float32(0.05)  # nor, in the fit, better than this share of its contrast, so that no one line steers it
SHAPE_KNEE = 0.3  # the shape is logarithmic above this share of the median, and linear through zero
CORE = 2  # pixels from a line's place at which it may peak
NOISE_MARGIN = np.float32(2.0)  # σ taken off a line's height, so that noise does not count as emission

_ONE, _ZERO, _TINY = np.float32(1), np.float32(0), np.float32(1e-6)


class Narrow(NamedTuple):
    """Each pixel's contrast with the continuum."""

    continuum: Floats
    values: Floats
    precision: Floats
    weights: Floats  # for fitting
    emission: Floats  # the height of each row's second strongest line, so that one alone cannot excuse itself


class Broad(NamedTuple):
    """The continuum in bins, on a nearly logarithmic scale."""

    values: Floats
    precision: Floats


@dataclass(frozen=True, eq=False)
class Splitter:
    """The continuum is a smooth multiple of the `guide`, so it keeps its form beside a gap or the 4000 Å break."""

    template: Floats  # the training mean
    guide: Floats  # the same without its emission lines
    line_free: Floats  # 0 under the strong lines, 1 elsewhere
    strong_lines: Ints  # their pixels

    @classmethod
    def on(cls, grid: Grid, template: Floats) -> Self:
        free = np.flatnonzero(~(grid.near(STRONG_EMISSION, 10) | grid.near(WEAK_EMISSION, 2)))
        guide = np.interp(np.arange(grid.size), free, template[free]).clip(FAINTEST)
        line_free, lines = ~grid.near(STRONG_EMISSION, 6), grid.pixels_of(STRONG_EMISSION)
        return cls(template, guide.astype(np.float32), line_free.astype(np.float32), lines[grid.holds(lines, CORE)])

    def __call__(self, flux: Floats, ivar: Floats) -> tuple[Narrow, Broad]:
        rough = _bin_sums(flux, ivar, self.guide, self.line_free, flux[:0])
        total, weight, variance, pixels = _bin_sums(flux, ivar, self.guide, self.line_free, self._smooth(*rough[:2]))
        continuum = self._smooth(total, weight)
        level = total / weight * self._guide_in_bins
        precision = (pixels >= BIN / 3) * (level**2 + SHAPE_KNEE**2) * weight**2
        precision /= variance * self._guide_in_bins**2 + (FLUX_ERROR * weight / BIN) ** 2
        narrow = Narrow(continuum, *_contrast(flux, ivar, continuum, self.strong_lines))
        return narrow, Broad(np.arcsinh(level / SHAPE_KNEE), precision)

    def join(self, shape: Floats, contrast: Floats) -> Floats:
        """The flux that has these values of Broad and Narrow."""
        continuum = _unbin(np.sinh(shape) * SHAPE_KNEE / self._guide_in_bins, self.guide)
        lines = np.where(contrast > KNEE, KNEE * ((contrast / KNEE + 3) / 4) ** 4, contrast)
        return np.asarray(continuum + np.maximum(continuum, FAINTEST) * lines)

    def _smooth(self, total: Floats, weight: Floats) -> Floats:
        return _unbin(convolve(total, SMOOTHING) / convolve(weight, SMOOTHING), self.guide)

    @cached_property
    def _guide_in_bins(self) -> Floats:
        starts = np.arange(0, len(self.guide), BIN)
        return np.add.reduceat(self.guide, starts) / np.diff(starts, append=len(self.guide)).astype(np.float32)


@kernel
def _bin_sums(flux: Floats, ivar: Floats, guide: Floats, line_free: Floats, continuum: Floats) -> Floats:
    """For each bin: Σ w flux, Σ w guide, the variance of the first, and the pixels that count.

    The strong lines are left out, or, given rows of a rough continuum, whatever lies far from that counts less.
    """
    count, size = flux.shape
    bins = -(-size // BIN)
    sums, terms = np.empty((4, count, bins), np.float32), np.zeros((4, bins * BIN), np.float32)
    robust = len(continuum) > 0
    for n in range(count):
        for j in range(size):
            x = flux[n, j] if ivar[n, j] > 0 else _ZERO
            share, trust = _ONE / (_ONE + ivar[n, j] * RIPPLE * RIPPLE), line_free[j]
            if robust:
                distance = (x - continuum[n, j]) / OUTLIER
                distance = _ONE + distance * distance * ivar[n, j] * share
                trust = _ONE / (distance * distance)
            weight = trust * share * ivar[n, j]
            terms[0, j], terms[1, j], terms[2, j] = weight * x, weight * guide[j], weight * trust * share
            terms[3, j] = (_ONE if line_free[j] else trust) if weight > 0 else _ZERO
        for k in range(4 if robust else 2):
            for b in range(bins):
                total = _TINY
                for j in range(BIN):
                    total += terms[k, b * BIN + j]
                sums[k, n, b] = total
    return sums


@kernel
def _unbin(ratios: Floats, guide: Floats) -> Floats:
    """The guide times ratios that are interpolated between the middles of their bins."""
    count, bins = ratios.shape
    rows, padded = np.empty((count, len(guide)), np.float32), np.empty((bins + 1) * BIN, np.float32)
    for n in range(count):
        for b in range(bins + 1):
            left = ratios[n, max(b - 1, 0)]
            slope = (ratios[n, min(b, bins - 1)] - left) / np.float32(BIN)
            for j in range(BIN):
                padded[b * BIN + j] = left + slope * np.float32(j + 0.5)
        for j in range(len(guide)):
            rows[n, j] = guide[j] * padded[j + BIN // 2]
    return rows


@kernel
def _contrast(flux: Floats, ivar: Floats, continuum: Floats, lines: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    values, precision, weights = np.empty_like(flux), np.empty_like(flux), np.empty_like(flux)
    emission = np.zeros(len(flux), np.float32)
    for n in range(len(flux)):
        for j in range(flux.shape[1]):
            level = continuum[n, j] if continuum[n, j] > FAINTEST else FAINTEST
            h = (flux[n, j] - continuum[n, j]) / level if ivar[n, j] > 0 else _ZERO
            h = KNEE * (np.float32(4) * np.sqrt(np.sqrt(h / KNEE)) - np.float32(3)) if h > KNEE else h
            p = ivar[n, j] * level * level
            values[n, j] = h
            precision[n, j] = p / (_ONE + p * FLUX_ERROR * FLUX_ERROR)
            weights[n, j] = p / (_ONE + p * (FLUX_ERROR * FLUX_ERROR + FIT_ERROR * FIT_ERROR * h * h))
        highest = _ZERO
        for line in lines:
            height = _ZERO
            for j in range(line - CORE, line + CORE + 1):
                height = max(height, values[n, j] - NOISE_MARGIN / np.sqrt(precision[n, j] + _TINY))
            emission[n], highest = max(emission[n], min(height, highest)), max(highest, height)
    return values, precision, weights, emission
