"""How much of its noise a smoothed or oversampled spectrum hides.

Neighbouring pixels of such a spectrum share their noise, so they scatter little. A sum over many pixels is as noisy as
ever. The tests of novelty add pixels up, so they need the noise as it was before the smoothing.

Noise has the same power at every frequency, and each kind of smoothing takes that power away in its own pattern.
This module fits the power spectrum of the flux with each usual kind, allowing for the spectrum's own lines.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from broker.support.arrays import Floats

SEGMENT_PIXELS = 128
# Smoothed pixels scatter at least this much more two apart than side by side. Others need no fit.
LEAST_GROWTH = 1.3
# A smoothing over fewer pixels than this is a pipeline's own resampling.
LEAST_SHARED = 1.6
_TAPER = np.kaiser(SEGMENT_PIXELS, 10)  # keeps the strong, slow variations from leaking into the weak, fast ones
_FITTED = slice(4, SEGMENT_PIXELS // 2)  # the frequencies that the continuum does not reach
_FINER = 8  # a model is worked out at this many times the frequencies, and then blurred as the taper blurs the data
_LINE_WIDTHS = (4, 8)  # in pixels of the original
_LINE_POWERS = (0, 3, 10, 30, 100, 300)  # at the lowest frequencies, in units of the noise's
_FLOORS = (1e-11, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)  # what rounding and gaps leave at every frequency


class Smoothing(NamedTuple):
    sigma: float
    """The typical standard deviation that independent pixels would need, to give sums as noisy as these give."""
    pixels: float
    """How many pixels share their noise."""


def curvature(flux: Floats, lag: int) -> Floats:
    """The size of each pixel's departure from its two neighbours at this distance."""
    return np.asarray(np.abs(2 * flux[lag:-lag] - flux[: -2 * lag] - flux[2 * lag :]))


def smoothing_of(flux: Floats) -> Smoothing | None:
    """The smoothing of a flux that is in order of wavelength, or None if it shows none or is too short to tell."""
    if len(flux) < 2 * SEGMENT_PIXELS or np.median(curvature(flux, 2)) <= LEAST_GROWTH * np.median(curvature(flux, 1)):
        return None
    segments = sliding_window_view(flux, SEGMENT_PIXELS)[:: SEGMENT_PIXELS // 4]
    power = np.abs(np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * _TAPER)[:, _FITTED]) ** 2
    if not len(power := power[power.all(axis=1)]):
        return None
    # A mean of logarithms is not moved by a few strong lines. For noise, it falls short by Euler's constant.
    seen = np.log(power / np.sum(_TAPER**2)).mean(axis=0) + np.euler_gamma
    shapes, squares, levels, pixels = _models()
    best = np.argmin(squares - 2 * (shapes @ (seen - seen.mean()).astype(np.float32)))
    if pixels[best] < LEAST_SHARED:
        return None
    return Smoothing(float(np.exp((seen.mean() - levels[best]) / 2)), float(pixels[best]))


def _kernels() -> Iterator[Floats]:
    """Boxcars, Gaussians as SciPy and astropy cut them off, Hann windows, and Savitzky-Golay parabolas."""
    yield from map(np.ones, (*range(1, 12), 13, 15, 21))
    for sigma in (*np.geomspace(0.3, 8, 50), 1, 1.5, 2, 2.5, 3, 4, 5):
        reach = round(4 * sigma)
        yield np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    for width in (5, 7, 9, 11, 15, 21):
        yield np.hanning(width)
        yield np.linalg.pinv(np.vander(np.arange(width) - width // 2, 3))[-1]


def _smoothings(size: int) -> Iterator[tuple[Floats, Floats]]:
    """For each usual smoothing: the frequencies of the original that end up at each frequency, and the power passed."""
    frequency = np.fft.rfftfreq(size)
    for kernel in _kernels():
        yield frequency[None], np.abs(np.fft.rfft(kernel / kernel.sum(), size))[None] ** 2
    # Linear interpolation by a whole factor is a triangle, which depends on where the new pixels fall among the old.
    for factor, offset in product((2, 3, 4, 5), (0, 0.15, 0.3, 0.5)):
        triangle = np.maximum(1 - np.abs(np.arange(-factor, factor + 1) + offset) / factor, 0) / factor
        original = factor * frequency[None]
        yield np.abs(original - original.round()), np.abs(np.fft.rfft(triangle, size))[None] ** 2
    for factor in (*np.geomspace(1.1, 8, 24), 2, 3, 4, 5):
        original = factor * (frequency + np.arange(-4, 5)[:, None])  # the new pixels fold higher frequencies back
        linear = np.sinc(original) ** 2
        spline = 3 * linear**2 / (2 + np.cos(2 * np.pi * original))
        yield from ((np.abs(original - original.round()), gain**2) for gain in (linear, spline))


def _line_power(width: float, frequency: Floats) -> Floats:
    return np.asarray(np.exp(-2 * np.pi * width * frequency))


@cache
def _models() -> tuple[Floats, Floats, Floats, Floats]:
    """For noise of 1: each model's log power about its mean, the sum of its squares, that mean, and its pixels."""
    size = _FINER * SEGMENT_PIXELS
    smoothings = list(_smoothings(size))
    blur = np.fft.irfft(np.abs(np.fft.rfft(_TAPER, size)) ** 2) / np.sum(_TAPER**2)

    def seen(power: Callable[[Floats], Floats]) -> Floats:
        """What each smoothing leaves of a power spectrum, as the segments show it."""
        passed = np.array([(gain * power(original)).sum(axis=0) for original, gain in smoothings])
        return np.fft.rfft(np.fft.irfft(passed) * blur).real[:, ::_FINER][:, _FITTED]

    # A pipeline's own resampling may already have halved the power of the fastest noise.
    noises = [seen(np.ones_like), seen(lambda frequency: 1 - 0.5 * np.sin(np.pi * frequency) ** 2)]
    lines = [seen(partial(_line_power, width)) for width in _LINE_WIDTHS]
    choices = product(noises, lines, _LINE_POWERS, _FLOORS)
    logs = np.log(np.concatenate([noise + power * line + floor for noise, line, power, floor in choices]))
    levels = logs.mean(axis=1)
    shapes = (logs - levels[:, None]).astype(np.float32)
    pixels = np.resize([1 / gain.sum(axis=0).mean() for _, gain in smoothings], len(logs))
    return shapes, (shapes**2).sum(axis=1), levels, pixels
