"""Split a spectrum into its narrow features and its broad shape, each with its own noise."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from broker.arrays import Floats
from broker.detect.windows import bin_sums, convolve, gaussian, unbin
from broker.spectra.grid import Grid
from broker.spectra.lines import EMISSION, STRONG_EMISSION

CONTINUUM_BIN, CONTINUUM_SIGMA = 16, 1.6  # pixels and bins: smoothing over 1,800 km/s, wider than any narrow feature
RIPPLE = 0.04  # how far absorption lines take an ordinary pixel from the continuum
FAINTEST_CONTINUUM = 0.15  # of the median; contrast against less would be noise
KNEE = 2.0  # contrast above this is compressed, so that lines 1 and 100 times the continuum share a basis
FLUX_ERROR = 0.01  # no spectrum is trusted better than this, pixel by pixel
LINE_ERROR = 0.15  # nor a line better than this share of its height
WING_ERROR, WING_SIGMA = 0.7, 7.0  # strong lines have wings of many shapes, out to about 500 km/s
SHAPE_BIN = 24  # pixels
SHAPE_KNEE = 0.3  # the shape is logarithmic above this share of the median, and linear through zero
LINE_LEAK = 0.3  # the share of a bin's emission that may remain in its continuum


class Narrow(NamedTuple):
    """Each pixel's contrast with the continuum."""

    continuum: Floats
    values: Floats
    precision: Floats
    weights: Floats


class Broad(NamedTuple):
    """The continuum in bins, on a nearly logarithmic scale."""

    values: Floats
    precision: Floats


@dataclass(frozen=True, eq=False)
class Splitter:
    """Where emission lines are expected: 1 or 0 for each pixel."""

    strong: Floats
    cores: Floats

    @classmethod
    def on(cls, grid: Grid) -> Self:
        return cls(grid.near(STRONG_EMISSION, 6).astype(np.float32), grid.near(EMISSION, 3).astype(np.float32))

    def __call__(self, flux: Floats, ivar: Floats) -> tuple[Narrow, Broad]:
        seen = ivar > 0
        x = np.where(seen, flux, 0)
        w = (1 - self.strong) * ivar / (1 + ivar * RIPPLE**2)
        c = _smooth(x, w)
        c = _smooth(x, w / (1 + (x - c) ** 2 * w / 4) ** 2)
        level = np.maximum(c, FAINTEST_CONTINUUM)
        h = (x - c) / level * seen
        H = np.arcsinh(h / KNEE) * KNEE
        p = ivar * level**2
        p = p / (1 + p * FLUX_ERROR**2)
        p = p * (1 + np.maximum(h * h - 4 / (p + 1e-6), 0) / KNEE**2)
        W = p / (1 + p * (LINE_ERROR * H) ** 2)
        t = gaussian(WING_SIGMA)
        wing = convolve(self.strong * self.cores * np.maximum(H - 1.5 / np.sqrt(p + 1e-3), 0), t / t.sum())
        t = gaussian(2.5)
        core = convolve(self.cores * np.maximum(H, 0), t / t.sum())
        p = p / (1 + p * ((WING_ERROR * wing) ** 2 + (0.5 * LINE_ERROR * core) ** 2))
        t = gaussian(2.0)
        line = convolve(self.cores * np.maximum(x - c, 0) * seen, t / t.sum())
        w = ivar / (1 + ivar * (0.02**2 + line**2))
        w = w / (1 + (x - c) ** 2 * ivar / (1 + ivar * 0.05**2) / 9)
        sw = bin_sums(w, SHAPE_BIN) + 1e-6
        y = bin_sums(w * x, SHAPE_BIN) / sw
        v = bin_sums(w * w / np.maximum(ivar, 1e-12), SHAPE_BIN) / sw**2
        v += (LINE_LEAK * bin_sums(w * line, SHAPE_BIN) / sw) ** 2
        ok = bin_sums(seen.astype(np.float32), SHAPE_BIN) >= SHAPE_BIN / 3
        return Narrow(level, H, p, W), Broad(np.arcsinh(y / SHAPE_KNEE), ok * (y * y + SHAPE_KNEE**2) / (v + 1e-9))


def _smooth(flux: Floats, weights: Floats) -> Floats:
    taps = gaussian(CONTINUUM_SIGMA)
    total, weight = (convolve(bin_sums(a, CONTINUUM_BIN), taps) for a in (flux * weights, weights))
    return unbin((total + 1e-6) / (weight + 1e-6), CONTINUUM_BIN, flux.shape[1])
