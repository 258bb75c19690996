"""Spectra and archetypes in the form in which they are compared: a continuum, and features of three widths."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from broker.support.arrays import Floats

STEP = 3e-4  # in log10 of the wavelength, which is 207 km/s
REST_PIXELS, SEEN_PIXELS = 4096, 1472
RED_PIXELS = 16  # Archetypes reach this much further to the red than spectra, for objects that approach.
SEEN = 3600 * 10 ** (STEP * np.arange(SEEN_PIXELS))
REST = 3600 * 10 ** (STEP * (np.arange(-REST_PIXELS, 0) + SEEN_PIXELS + RED_PIXELS))
WIDTHS = np.array([0.001, 0.005, 0.025])  # Smoothing by these Gaussians, in log10, parts the bands.
BLOCKS = 46  # stretches of a spectrum, whose medians set its continuum
KNEE = 0.3  # Features beyond this share of the continuum are compressed, so that no single one decides.
QUIET = 4  # Those within this many standard deviations of the noise are not.
FLOOR = 0.05  # No archetype is trusted to better than this share of the knee.
LOUD = 60  # Pixels with this many times their band's typical power lose half of their weight.
FEWEST_PIXELS = 30
SKY = ((5570, 5588), (6862, 6925), (7585, 7700))  # Å: the brightest sky line, and the two deep telluric bands


class Bands(NamedTuple):
    features: Floats  # band by pixel
    weight: Floats  # band by pixel
    power: Floats  # the chi-squared of each band about a smooth continuum
    freedom: Floats  # the number of independent values in each band
    noise: Floats  # the chi-squared that noise alone would give each band
    continuum: Floats
    clarity: Floats  # 1 where the continuum is far above the noise, and 0 where it is lost in it
    strength: float  # that an archetype's features should have here, which is the mean clarity


@cache
def _gaussians(pixels: int, step: float) -> Floats:
    frequency = fft.rfftfreq(2 ** int(np.ceil(np.log2(1.3 * pixels))), step)
    return np.asarray(np.exp(-2 * (np.pi * WIDTHS[:, None] * frequency) ** 2), np.float32)


def _smoothed(values: Floats, step: float) -> Floats:
    """The last axis but one is smoothed by each band's width."""
    gaussians = _gaussians(values.shape[-1], step)
    return np.asarray(fft.irfft(fft.rfft(values, 2 * gaussians.shape[1] - 2) * gaussians)[..., : values.shape[-1]])


def continuum_of(flux: Floats, covered: Floats, step: float) -> Floats:
    """A running straight line through the medians of blocks, which follows a slope to the spectrum's very end."""
    size = len(flux) // len(covered)
    medians, centres = np.sort(flux.reshape(-1, size))[:, size // 2], np.arange(size / 2, len(flux), size)
    apart = (centres - centres[:, None]) * step / WIDTHS[-1]
    near = covered * (np.exp(-0.5 * apart**2) + 1e-9)
    near /= near.sum(axis=1, keepdims=True)
    middle = (near * apart).sum(axis=1, keepdims=True)
    apart -= middle
    line = near * (1 - middle * apart / ((near * apart**2).sum(axis=1, keepdims=True) + 0.01))
    return np.asarray(np.interp(np.arange(len(flux)), centres, line @ medians))


def split(relative: Floats, weight: Floats, step: float) -> Floats:
    """The narrow, middling and broad features of a flux that is measured from its continuum, in units of the knee."""
    compressed = np.arcsinh(relative.astype(np.float32))
    sums, weights = _smoothed(np.array([[weight * compressed], [weight]], np.float32), step)
    smooth = sums / np.maximum(weights, 1e-4 * weights.max())
    return np.asarray(np.concatenate([compressed[None], smooth[:-1]]) - smooth)


def bands_of(wavelength: Floats, flux: Floats, ivar: Floats, stride: int) -> Bands | None:
    """A spectrum on every `stride`-th pixel of SEEN, or None if too little of it is there."""
    step, size = STEP * stride, SEEN_PIXELS // stride
    pixels = np.count_nonzero(ivar[slice(*wavelength.searchsorted(SEEN[[0, -1]]))])
    if pixels < FEWEST_PIXELS:
        return None
    # Errors that were estimated across a filled gap are nearly zero, and would outweigh all else.
    precision = np.minimum(ivar, 1000 * np.median(ivar[ivar > 0][::7]), dtype=float)
    place = np.log10(wavelength / SEEN[0]) / step
    edges, bins = np.append(place[:-1] + place[1:], 2 * place[-1]) / 2, np.arange(size + 1) - 0.5
    weight, total = (np.diff(np.interp(bins, edges, each.cumsum())) for each in (precision, precision * flux))
    good = np.flatnonzero(weight > 1e-6 * weight.max())
    if len(good) < FEWEST_PIXELS:
        return None
    flux, blocks = np.interp(np.arange(size), good, total[good] / weight[good]), weight.reshape(BLOCKS, -1).mean(axis=1)
    typical = np.sort(weight[good])[len(good) // 2]
    continuum = continuum_of(flux, np.minimum(blocks / typical, 1), step)
    noise = np.maximum(blocks, typical / 16).repeat(size // BLOCKS) ** -0.5
    knee = np.hypot(KNEE * continuum, QUIET * noise)
    relative = (flux - continuum) / knee
    line, *telluric = (slice(*ends) for ends in SEEN[::stride].searchsorted(SKY))
    weight[line] *= 0.01
    for band in telluric:
        weight[band] *= np.where(relative[band] < 0, 0.01, 1)
    trust = 1 / (1 + weight * knee**2 * FLOOR**2 / stride)
    weight = (weight * knee**2 * trust).astype(np.float32)
    features = split(relative, weight, step)
    independent = min(int(pixels), len(good))
    freedom = -np.diff([independent, *(1 / np.hypot(1 / independent, 3.5 * WIDTHS / step / len(good)))]) + 1
    squares, expected = weight * features**2, freedom * trust[good].mean()
    weight = weight / (1 + squares / (LOUD * squares.sum(axis=1, keepdims=True) / len(good) + 1e-9))
    power = np.vecdot(weight, features**2) + 0.1 * expected  # It is never zero, even with no noise.
    clarity = KNEE * np.maximum(continuum, 0) / knee * (weight[0] > 0.01 * weight.max())
    strength = float(clarity.sum() / max(np.count_nonzero(clarity), 1))
    return Bands(features, weight, power, freedom, expected, continuum, clarity, strength)
