"""What the networks see of a whole spectrum: its features in coarse bins, moved to rest at each trial redshift."""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from broker.support.arrays import Floats, Ints

STEP = 0.001  # in log10 of wavelength, so a redshift is a shift by some number of bins
BINS = 480
WAVELENGTHS = 3300 * 10 ** (STEP * np.arange(BINS))  # observed Å
BLUE_MARGIN, REST_BINS = 96, 544  # the networks see 2650 to 9250 Å at rest
MAX_SHIFT = 231  # a redshift of 0.7
COARSE = 16  # bins between samples of the continuum and the noise
WIDEST_BRIDGE = 10  # empty bins that are interpolated over, as those between the pixels of a prism

_BUMPS = np.exp(-0.5 * ((np.arange(BINS)[:, None] - np.arange(0, BINS + 1, COARSE)) / COARSE) ** 2, dtype="f").round(6)


def shift_of(redshift: Floats | float) -> Floats:
    return np.asarray(np.log10(1 + redshift) / STEP)


def redshift_of(shift: float) -> float:
    return float(10 ** (STEP * shift) - 1)


def binned(wavelength: Floats, flux: Floats, ivar: Floats, grid: Floats = WAVELENGTHS) -> tuple[Floats, Floats]:
    """The flux in each bin, scaled to about 1, and a mask that is 1 where the bin was seen."""
    place = np.rint(np.log10(wavelength / grid[0]) / STEP).clip(-1, len(grid)).astype(int) + 1
    weight, total = (np.bincount(place, each, len(grid) + 2)[1:-1] for each in (ivar, ivar * flux))
    if not total.any():
        return np.zeros(len(grid), np.float32), np.zeros(len(grid), np.float32)
    filled, bins = np.flatnonzero(weight), np.arange(len(grid))
    means = total[filled] / weight[filled]
    gap = np.diff(filled, prepend=-np.inf, append=np.inf)[filled.searchsorted(bins)]
    seen = (weight > 0) | (gap <= WIDEST_BRIDGE)
    return np.interp(bins, filled, means / abs(means).mean()).astype(np.float32), seen.astype(np.float32)


class Outline(NamedTuple):
    """Each array has a row for each spectrum. The channels are still in the observed frame."""

    broad: Floats  # features over the continuum, at unit scatter and without narrow lines
    narrow: Floats  # those lines, in units of the noise
    slope: Floats
    noise: Floats
    seen: Floats
    scales: Floats  # the logarithms of the features' scatter and of the noise

    @classmethod
    def of(cls, flux: Floats, seen: Floats) -> Self:
        count = seen.sum(axis=1, keepdims=True) + 1e-3
        spread = (seen @ _BUMPS) @ _BUMPS.T + 1e-6

        def smooth(values: Floats) -> Floats:
            return np.asarray(((values * seen) @ _BUMPS) @ _BUMPS.T / spread)

        def mean(values: Floats) -> Floats:
            return np.asarray((values * seen).sum(axis=1, keepdims=True) / count + 1e-4)

        continuum = smooth(flux)
        flux = np.where(seen > 0, flux, continuum)
        base = _median_of_five(flux)
        level = smooth(abs(base)) + 0.1 * mean(abs(base))
        broad, narrow = (base - smooth(base)) / level * seen, (flux - base) / level * seen
        roughness = abs(narrow)
        noise = smooth(np.minimum(roughness, 4 * mean(roughness))) + 1e-3
        scatter = mean(abs(broad))
        broad /= np.sqrt(1 + (2 * noise / scatter) ** 2)  # Noisy ends must not drown the rest.
        broad, narrow = np.arcsinh(_pairs(broad) / mean(abs(broad))), np.arcsinh(_pairs(narrow) / (4 * noise))
        slope = np.arcsinh(200 * np.gradient(np.log(level), axis=1))
        scales = np.hstack([np.log(scatter) + 2.5, np.log(mean(noise)) + 4])
        return cls(broad, narrow, slope * seen, np.arcsinh(2 * noise / scatter) * seen, seen, scales)

    def at_rest(self, spectra: Ints, shifts: Ints) -> Floats:
        """A row of inputs for each pair of a spectrum and a shift. It begins with the broad features."""
        padded = np.zeros((5, len(self.seen), MAX_SHIFT + REST_BINS), np.float32)
        padded[:, :, BLUE_MARGIN : BLUE_MARGIN + BINS] = self[:5]
        windows = sliding_window_view(padded, REST_BINS, axis=2)
        strides = (2, 2, COARSE, COARSE, COARSE)
        channels = [each[spectra, shifts, ::stride] for each, stride in zip(windows, strides, strict=True)]
        return np.hstack([*channels, self.scales[spectra], np.sqrt(shifts[:, None] / 25) - 1], dtype=np.float32)


def _median_of_five(rows: Floats) -> Floats:
    padded = np.hstack([rows[:, 2:0:-1], rows, rows[:, -2:-4:-1]])
    a, b, c, d, e = (padded[:, first : first + BINS] for first in range(5))
    low, high = np.maximum(np.minimum(a, b), np.minimum(d, e)), np.minimum(np.maximum(a, b), np.maximum(d, e))
    return np.asarray(np.clip(c, np.minimum(low, high), np.maximum(low, high)))


def _pairs(rows: Floats) -> Floats:
    """The mean of each bin and the next, so that every second one tells all."""
    return (rows + np.roll(rows, -1, axis=1)) / 2
