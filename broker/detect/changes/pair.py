"""Two epochs on the bins that they share, brought to one resolution and one flux calibration."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from broker.detect.changes.blurring import MOST_PASSES, blur, bridged, passes_needed, stated_width
from broker.detect.misfit.basis import Basis, fit_row
from broker.jit import kernel
from broker.records.epoch import Epoch, bin_wavelength
from broker.support.arrays import Floats

FEWEST_SHARED = 100
"""Bins that both epochs must have: a fifth of an SDSS spectrum."""
LEAST_SIGNAL = 0.7
"""The mean S/N of a bin, below which an epoch may be a blank fibre."""
OTHER_UNITS = 100
"""Epochs that differ by more than this factor are taken to be in different units."""
GAIN_TERMS = 4
"""A cubic takes out the large errors of calibration, so that those left are small enough to add up."""
RESPONSE_BINS = 35
"""An instrument's raw response bends over about so many."""


class Pair(NamedTuple):
    """Rows with an entry for each bin, in units of the later epoch's mean flux. A noise of zero marks a gap."""

    first: int
    """The first of the bins."""
    earlier: Floats
    """With no calibration fitted, in units of its own mean."""
    earlier_noise: Floats
    later: Floats
    later_noise: Floats
    difference: Floats
    """The later minus the earlier, once a smooth curve has been taken out of their ratio."""
    common: Floats
    """Their weighted mean, whose noise is independent of that of the difference."""
    noise: Floats
    """Of the difference."""
    brightness_ratio: float | None
    signal: float
    """The mean S/N of a bin in the noisier epoch."""
    line_width: float
    """The least σ that a line can have in the coarser epoch, in bins."""

    @property
    def wavelength(self) -> Floats:
        """The observed middle of each bin."""
        return bin_wavelength(self.first + 0.5 + np.arange(len(self.later)))


def pair_up(earlier_epoch: Epoch, later_epoch: Epoch) -> Pair | None:
    """None if they share too few bins, or if either shows no object."""
    earlier, later = bridged(earlier_epoch), bridged(later_epoch)
    first = max(earlier.first, later.first)
    size = min(earlier.first + len(earlier.flux), later.first + len(later.flux)) - first
    if size < FEWEST_SHARED:
        return None
    rows = np.array([row[first - each.first :][:size] for each in (earlier, later) for row in (each.flux, each.noise)])
    ratio, signal = _normalise(rows)
    if not signal >= LEAST_SIGNAL:
        return None
    octaves = np.log2(ratio) + later.exponent - earlier.exponent
    brightness_ratio = float(2**octaves) if abs(octaves) < np.log2(OTHER_UNITS) else None
    if not (earlier_epoch.header.flux_calibrated and later_epoch.header.flux_calibrated):
        rows[:2] *= _response(rows[0] * (rows[3] > 0), rows[2] * (rows[1] > 0))
        brightness_ratio = None
    old, new, smooth = stated_width(earlier_epoch), stated_width(later_epoch), legendre(GAIN_TERMS, size)
    stated = max(min(round(2 * (new**2 - old**2)), MOST_PASSES), -MOST_PASSES)
    scaled = _scaled(rows, smooth)
    if passes := passes_needed(scaled, stated):
        blur(rows, passes)
        blur(scaled, passes)
    rows *= (rows[1] > 0) & (rows[3] > 0)
    line_width = max(old, new, (abs(passes) / 2) ** 0.5)
    given = rows[0], rows[1], rows[2], rows[3]
    return Pair(first, *given, *_combined(_scaled(scaled, smooth)), brightness_ratio, signal, line_width)


@lru_cache(256)
def legendre(terms: int, size: int) -> Floats:
    """The first Legendre polynomials across so many bins, one a row."""
    return np.polynomial.legendre.legvander(np.linspace(-1, 1, size), terms - 1).T.astype(np.float32, order="C")


def _response(old: Floats, new: Floats) -> Floats:
    """The ratio of two spectra over a few dozen bins. The second pass restores the bends that the first smooths."""
    response, window = np.ones_like(old), np.hanning(RESPONSE_BINS)
    for _ in range(2):
        top, bottom = (np.convolve(flux, window, "same") for flux in (new, old * response))
        response *= np.divide(top, bottom, out=np.ones_like(top), where=(top > 0) & (bottom > 0)).clip(0.02, 50)
    return response


@kernel
def _normalise(rows: Floats) -> tuple[float, float]:
    """Divide each epoch by its mean flux, and return the ratio of those means and the lower mean S/N."""
    count, weights, sums = 0, 0.0, np.zeros(4)
    for n in range(rows.shape[1]):
        if rows[1, n] > 0 and rows[3, n] > 0:
            weight = 1 / (rows[1, n] * rows[3, n])
            count, weights = count + 1, weights + weight
            for k in range(4):
                sums[k] += weight * rows[k, n]
    rows[:2] *= np.float32(weights / sums[0])
    rows[2:] *= np.float32(weights / sums[2])
    return sums[2] / sums[0], min(sums[0] / sums[1], sums[2] / sums[3]) if count >= FEWEST_SHARED else 0.0


@kernel
def _scaled(rows: Floats, smooth: Floats) -> Floats:
    """With the earlier epoch multiplied by the smooth gain that brings it to the later, up to a factor of three."""
    difference, common, noise = _combined(rows)
    ratio, weights = np.zeros_like(noise), np.zeros_like(noise)
    for n in range(len(noise)):
        if noise[n] > 0 and common[n]:
            ratio[n], weights[n] = difference[n] / common[n], (common[n] / noise[n]) ** 2
    change, scaled = fit_row(Basis(np.zeros_like(noise), smooth), ratio, weights).model, rows.copy()
    for n in range(len(noise)):
        gain = 4 / (2 - min(max(change[n], -1), 1)) - 1
        scaled[0, n], scaled[1, n] = rows[0, n] * gain, rows[1, n] * gain
    return scaled


@kernel
def _combined(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """The difference, the common spectrum and the noise, which are all zero where either epoch has a gap."""
    found, old, old_noise, new, new_noise = np.zeros_like(rows), rows[0], rows[1], rows[2], rows[3]
    for n in range(len(old)):
        if old_noise[n] > 0 and new_noise[n] > 0:
            difference, variance = new[n] - old[n], old_noise[n] ** 2 + new_noise[n] ** 2
            found[0, n], found[2, n] = difference, np.sqrt(variance)
            found[1, n] = old[n] + difference * old_noise[n] ** 2 / variance
    return found[0], found[1], found[2]
