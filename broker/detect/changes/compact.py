"""From a spectrum to its message in the `epochs` topic, whose format records/epoch.py gives."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from broker.jit import kernel
from broker.records.epoch import END_BIN, FIRST_BIN, FORMAT, STEPS_PER_NOISE, bin_wavelength
from broker.spectra.cleaning import mask_below_zero, mask_fills
from broker.spectra.resolution import resolving_power
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats

FEWEST_BINS = 16
"""With fewer good bins than this, there is nothing to compare."""
MOST_STEPS = 32_000  # of flux, which is stored in 16 bits
SAMPLING = 61  # every so many pixels tell the typical noise

_EDGES = bin_wavelength(np.arange(FIRST_BIN, END_BIN + 1.0)).astype(np.float32)
_MIDDLE_OCTAVE = 16  # of the 32 that the noise codes span
_ZERO, _ONE, _HUGE = np.float32(0), np.float32(1), np.float32(1e12)  # keep the loops in single precision


def compact(spectrum: Spectrum, *, archived: bool = False) -> bytes | None:
    """The message, or None if the spectrum has too few good pixels. It needs no model and no redshift."""
    wavelength, flux, ivar = spectrum.wavelength, spectrum.flux, spectrum.ivar
    body, ascending = _binned(wavelength, flux, ivar, _EDGES)
    if not ascending:
        order = np.argsort(wavelength, kind="stable")
        order = order[np.isfinite(wavelength[order])]
        body, _ = _binned(wavelength[order], flux[order], ivar[order], _EDGES)
    if not len(body):
        return None
    header = {name: value for name, value in spectrum.observation().items() if value is not None}
    header["resolving_power"] = math.ceil(resolving_power(spectrum))
    if not spectrum.flux_calibrated:
        header["flux_calibrated"] = False
    if archived:
        header["archived"] = True
    return b"\n".join((to_json(header, inf_nan_mode="null"), body.data))


@kernel
def _binned(wavelength: Floats, flux: Floats, ivar: Floats, edges: Floats) -> tuple[NDArray[np.uint8], bool]:
    """The bins' bytes, and whether the wavelengths ascend, as they must for there to be any.

    A bin's noise is raised where its pixels jump about more than their errors allow. So a cosmic ray, a sky residual
    or the exact shape of a narrow line counts for little, whatever the instrument. Pixels count
    alike, since a line's have larger errors, and weighting would take some of its light.
    """
    size, in_order = len(wavelength), 0
    places, later = wavelength.astype(np.float32), wavelength[1:]
    for j in range(size - 1):
        in_order += wavelength[j] <= later[j]
    if size < FEWEST_BINS or in_order < size - 1:
        return np.empty(0, np.uint8), size < FEWEST_BINS
    octave = _typical_octave(ivar)
    values, weights = _scaled(flux, ivar, math.ldexp(1.0, -octave))
    mask_fills(values, weights)
    mask_below_zero(values, weights)
    first = max(np.searchsorted(edges, places[0], side="right") - 1, 0)
    count = max(min(np.searchsorted(edges, places[-1], side="right"), len(edges) - 1) - first, 0)
    means, noises = np.zeros(count, np.float32), np.zeros(count, np.float32)
    i, last = np.uint64(np.searchsorted(places, edges[first])), np.uint64(size)
    value_before = weight_before = _ZERO
    for n in range(count):
        start, edge = i, edges[first + n + 1]
        good, variance, total, roughness = np.uint64(0), _ZERO, _ZERO, _ZERO
        while i < last and places[i] < edge:
            step, least = values[i] - value_before, weights[i] if weights[i] < weight_before else weight_before
            value_before, weight_before = values[i], weights[i]
            if weights[i] > 0:
                good, total, variance = good + np.uint64(1), total + values[i], variance + _ONE / weights[i]
            roughness += least * step * step
            i += np.uint64(1)
        if good + good > i - start:
            excess = roughness / np.float32(good + good) - _ONE
            means[n] = total / np.float32(good)
            noises[n] = np.sqrt((excess if excess > _ONE else _ONE) * variance) / np.float32(good)
    if np.count_nonzero(noises) < FEWEST_BINS:
        return np.empty(0, np.uint8), True
    return _packed(means, noises, FIRST_BIN + first, octave - _MIDDLE_OCTAVE), True


@kernel
def _typical_octave(ivar: Floats) -> int:
    """About log2 of the pixels' noise. Dividing by a power of two changes no digit."""
    exponents = counted = 0
    for step in (SAMPLING, 1):
        for i in range(0, 0 if counted else len(ivar), step):
            usable = (ivar[i] > 0) & (ivar[i] < np.inf)
            exponents += usable * ((np.float64(ivar[i]).view(np.int64) >> 52) - 1023)
            counted += usable
    return -int(exponents // max(2 * counted, 1))


@kernel
def _scaled(flux: Floats, ivar: Floats, scale: float) -> tuple[Floats, Floats]:
    """Flux and ivar in single precision, with zero for both at bad pixels. A flux of exactly zero is a gap."""
    values, weights = np.empty(len(flux), np.float32), np.empty(len(flux), np.float32)
    factor, inverse = flux.dtype.type(scale), ivar.dtype.type(1 / scale)
    for i in range(len(flux)):
        value, weight = np.float32(flux[i] * factor), np.float32(ivar[i] * inverse * inverse)
        usable = (value != 0) & (abs(value) < _HUGE) & (weight > _ONE / _HUGE) & (weight < _HUGE)
        values[i], weights[i] = value if usable else _ZERO, weight if usable else _ZERO
    return values, weights


@kernel
def _packed(means: Floats, noises: Floats, first: int, exponent: int) -> NDArray[np.uint8]:
    """A noise's code is the exponent and first three binary places of its float32, rounded."""
    count = len(means)
    numbers, codes = np.empty(4 + count, np.int16), np.empty(count, np.uint8)
    numbers[0], numbers[1], numbers[2], numbers[3] = FORMAT, first, count, exponent
    steps, lowest = numbers[4:], np.int32((127 - _MIDDLE_OCTAVE) * 8)
    for n in range(count):
        least = abs(means[n]) * np.float32(1.1 * STEPS_PER_NOISE / MOST_STEPS)
        rounded = np.int32((np.float32(noises[n] if noises[n] > least else least).view(np.int32) + (1 << 19)) >> 20)
        noise, usable = np.int32(rounded << 20).view(np.float32), (rounded > lowest) & (rounded < lowest + 256)
        codes[n] = rounded - lowest if usable else 0
        steps[n] = np.int32(np.rint(means[n] / noise * np.float32(STEPS_PER_NOISE))) if usable else 0
    return np.concatenate((numbers.view(np.uint8), codes))
