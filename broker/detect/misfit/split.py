"""Split a spectrum into its broad shape and its narrow features, each with its own noise."""

from typing import NamedTuple, Self

import numpy as np

from broker.detect.misfit.windows import by_fours, convolve, gaussian, group_sums
from broker.jit import kernel
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.support.arrays import Floats, Ints

BIN = 24  # pixels: 1,700 km/s on the default grid
SMOOTHING = gaussian(1.7).taps  # over bins: wide enough that the continuum does not follow a 500 km/s line
RIPPLE = np.float32(0.04)  # how far an ordinary pixel strays from the continuum, in units of the median
OUTLIER = np.float32(2.0)  # σ at which a pixel has a quarter of its say in the continuum
FAINTEST = np.float32(0.15)  # of the median; contrast against a fainter continuum would be all noise
KNEE = np.float32(1.5)  # contrast above this is compressed, so that weak and huge lines can share a basis
FLUX_ERROR = np.float32(0.005)  # no pixel is trusted better than this
FIT_ERROR = np.float32(0.05)  # nor, in the fit, better than this share of its contrast, so that no one line steers it
SHAPE_KNEE = 0.3  # the shape is logarithmic above this share of the median, and linear through zero
HIGHEST_SHAPE = 12  # above any flux. Far beyond a spectrum's ends, its model is a guess that could overflow.
CORE = 2  # pixels from a line's place at which it may peak
NOISE_MARGIN = np.float32(2.0)  # σ taken off a line's height, so that noise does not count as emission

_ONE, _ZERO, _TINY = np.float32(1), np.float32(0), np.float32(1e-6)
_FOURS_IN_A_BIN = tuple(range(BIN // 4))


class Narrow(NamedTuple):
    """Each pixel's contrast with the continuum."""

    continuum: Floats
    values: Floats
    precision: Floats
    weights: Floats  # for fitting
    emission: float  # the height of the second strongest line, so that one alone cannot excuse itself


class Broad(NamedTuple):
    """The continuum in bins, on a nearly logarithmic scale."""

    values: Floats
    precision: Floats


class Splitter(NamedTuple):
    """The continuum is a smooth multiple of the `guide`, so it keeps its form beside a gap or the 4000 Å break."""

    template: Floats  # the training mean
    guide: Floats  # the same without its emission lines
    line_free: Floats  # 0 under the strong lines, 1 elsewhere
    strong_lines: Ints  # their pixels

    @classmethod
    def on(cls, grid: Grid, lines: LineList, template: Floats) -> Self:
        free = np.flatnonzero(~(grid.near(lines.strong_emission, 10) | grid.near(lines.weak_emission, 2)))
        guide = np.interp(np.arange(grid.size), free, template[free]).clip(FAINTEST)
        line_free, strong = ~grid.near(lines.strong_emission, 6), grid.pixels_of(lines.strong_emission)
        return cls(template, guide.astype(np.float32), line_free.astype(np.float32), strong[grid.holds(strong, CORE)])

    def join(self, shape: Floats, contrast: Floats) -> Floats:
        """The flux that has these values of Broad and Narrow."""
        levels = np.sinh(shape.clip(-HIGHEST_SHAPE, HIGHEST_SHAPE)) * SHAPE_KNEE
        return with_lines(_unbin(levels / _bin_means(self.guide), self.guide), contrast)


@kernel
def with_lines(continuum: Floats, contrast: Floats) -> Floats:
    """The flux that has this contrast with a continuum."""
    flux = np.empty_like(continuum)
    for j in range(len(flux)):
        root = (contrast[j] / KNEE + np.float32(3)) / np.float32(4)
        height = KNEE * (root * root) * (root * root) if contrast[j] > KNEE else contrast[j]
        flux[j] = continuum[j] + (continuum[j] if continuum[j] > FAINTEST else FAINTEST) * height
    return flux


@kernel
def split(splitter: Splitter, flux: Floats, ivar: Floats) -> tuple[Narrow, Broad]:
    """A rough continuum leaves out the strong lines. In the final one, whatever lies far from that counts less."""
    guide, line_free = splitter.guide, splitter.line_free
    fluxes, guides = np.empty_like(flux), np.empty_like(flux)
    variances, counts = np.empty_like(flux), np.empty_like(flux)
    for j in range(len(flux)):
        weight = line_free[j] * _share(ivar[j]) * ivar[j]
        fluxes[j], guides[j] = weight * flux[j] if ivar[j] > 0 else _ZERO, weight * guide[j]
    rough = _smooth(_bin_sums(fluxes), _bin_sums(guides), guide)
    for j in range(len(flux)):
        x, share = flux[j] if ivar[j] > 0 else _ZERO, _share(ivar[j])
        distance = (x - rough[j]) / OUTLIER
        distance = _ONE + distance * distance * ivar[j] * share
        trust = _ONE / (distance * distance)
        weight = trust * share * ivar[j]
        fluxes[j], guides[j], variances[j] = weight * x, weight * guide[j], weight * trust * share
        counts[j] = (_ONE if line_free[j] else trust) if weight > 0 else _ZERO
    flux_sums, guide_sums = _bin_sums(fluxes), _bin_sums(guides)
    narrow = _contrast(flux, ivar, _smooth(flux_sums, guide_sums, guide), splitter.strong_lines)
    return narrow, _shape(flux_sums, guide_sums, _bin_sums(variances), _bin_sums(counts), _bin_means(guide))


@kernel
def _share(ivar: np.float32) -> np.float32:
    """How much of a pixel's scatter about the continuum is noise."""
    return _ONE / (_ONE + ivar * RIPPLE * RIPPLE)


@kernel
def _bin_sums(row: Floats) -> Floats:
    """Never quite zero, so that an empty bin can be divided by."""
    sums = group_sums(by_fours(row), _FOURS_IN_A_BIN)
    for b in range(len(sums)):
        sums[b] += _TINY
    return sums


@kernel
def _bin_means(row: Floats) -> Floats:
    means = _bin_sums(row)
    for b in range(len(means)):
        means[b] /= np.float32(min(len(row) - b * BIN, BIN))
    return means


@kernel
def _smooth(flux_sums: Floats, guide_sums: Floats, guide: Floats) -> Floats:
    ratios, divisors = convolve(flux_sums, SMOOTHING), convolve(guide_sums, SMOOTHING)
    for b in range(len(ratios)):
        ratios[b] /= divisors[b]
    return _unbin(ratios, guide)


@kernel
def _unbin(ratios: Floats, guide: Floats) -> Floats:
    """The guide times ratios that are interpolated between the middles of their bins."""
    row, ramps = np.empty_like(guide), np.empty((len(ratios) + 1) * BIN, np.float32)
    _fill_ramps(ramps, ratios)
    for j in range(len(guide)):
        row[j] = guide[j] * ramps[j + BIN // 2]
    return row


@kernel
def _fill_ramps(ramps: Floats, ratios: Floats) -> None:
    """A straight line to each ratio from the one before, and a level one at each end."""
    width = len(ramps) // (len(ratios) + 1)  # given as a constant, the inner loop would be unrolled and not vectorised
    for b in range(len(ratios) + 1):
        left, ramp = ratios[max(b - 1, 0)], ramps[b * width :]
        slope = (ratios[min(b, len(ratios) - 1)] - left) / np.float32(BIN)
        for j in range(width):
            ramp[j] = left + slope * (np.float32(np.int32(j)) + np.float32(0.5))


@kernel
def _shape(flux_sums: Floats, guide_sums: Floats, variances: Floats, counts: Floats, guide: Floats) -> Broad:
    values, precision = np.empty_like(guide), np.empty_like(guide)
    for b in range(len(guide)):
        values[b] = level = flux_sums[b] / guide_sums[b] * guide[b]
        variance = variances[b] * guide[b] ** 2 + (FLUX_ERROR * guide_sums[b] / BIN) ** 2
        precision[b] = (counts[b] >= BIN / 3) * (level**2 + SHAPE_KNEE**2) * guide_sums[b] ** 2 / variance
    for b in range(len(guide)):
        values[b] = np.arcsinh(values[b] / np.float32(SHAPE_KNEE))
    return Broad(values, precision)


@kernel
def _contrast(flux: Floats, ivar: Floats, continuum: Floats, lines: Ints) -> Narrow:
    values, precision, weights = np.empty_like(flux), np.empty_like(flux), np.empty_like(flux)
    for j in range(len(flux)):
        level = continuum[j] if continuum[j] > FAINTEST else FAINTEST
        h = (flux[j] - continuum[j]) / level if ivar[j] > 0 else _ZERO
        h = KNEE * (np.float32(4) * np.sqrt(np.sqrt(h * (_ONE / KNEE))) - np.float32(3)) if h > KNEE else h
        p = ivar[j] * level * level
        values[j] = h
        precision[j] = p / (_ONE + p * FLUX_ERROR * FLUX_ERROR)
        weights[j] = p / (_ONE + p * (FLUX_ERROR * FLUX_ERROR + FIT_ERROR * FIT_ERROR * h * h))
    return Narrow(continuum, values, precision, weights, _emission(values, precision, lines))


@kernel
def _emission(contrast: Floats, precision: Floats, lines: Ints) -> float:
    """The height of the second strongest line. One whose core is masked, but not its wings, may be the strongest."""
    highest = second = _ZERO
    is_one_hidden = False
    for line in lines:
        height = _ZERO
        for j in range(line - CORE, line + CORE + 1):
            height = max(height, contrast[j] - NOISE_MARGIN / np.sqrt(precision[j] + _TINY))
        second, highest = max(second, min(height, highest)), max(highest, height)
        is_one_hidden |= not precision[line] and precision[max(line - BIN, 0)] > 0
    return np.float64(highest if is_one_hidden else second)
