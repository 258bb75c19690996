"""Faults that show best on an instrument's own pixels, before resampling blurs them. Each step works in place."""

from typing import cast

import numpy as np

from broker.jit import kernel
from broker.jit.searches import median, places_of
from broker.spectra.faults import Fault
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.native import native_pixels
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats

SIGNIFICANT = 5.6  # σ above a baseline that is itself noisy: chance gets there once in a hundred spectra
JUMP = 3.5  # σ between neighbours, at both ends of a spike
RIPPLE = 0.015  # a galaxy's own pixel-to-pixel structure, as a share of its continuum
WIDEST_SPIKE = 10  # pixels; wider boxes are found by their edges, in the residual
NARROWEST_LINE = 0.6  # σ in pixels. Where pixels are binned, a narrower line cannot be told from a cosmic ray.
SPIKE_PIXEL = 3.0  # σ that every pixel of a spike reaches
MISSING_WINGS = 1.8  # σ of one pixel by which wings must fall short; less would take faint lines for spikes
SKY_HALF_WIDTH = 250 / LIGHT_KM_S  # holds all of an unresolved line
NOISE_BLOCK = 96  # pixels over which the scatter is compared with the stated errors
EXCESS_NOISE = 1.7  # times the stated errors; chance and real structure stay below it
SHORTEST_FILL = 10  # pixels that lie on one smooth curve; fewer do so by chance
FILL_NOISE = 0.05  # of the noise: the most that rounding, or a spline's bends, leave in a filled stretch
LEAST_NOISE = 0.45  # of the stated errors; a spectrum with less was smoothed, so its short quiet stretches mean nothing
LONG_FILL, RESAMPLED_NOISE = 50, 0.15  # so many quiet pixels still count with so much, as finer pixels leave
SKY_ERROR, SKY_SHARE = 1.5, 0.05  # σ, plus a share of the continuum, by which sky is often over-subtracted

_ONE, _RIPPLE = cast(float, np.float32(1)), cast(float, np.float32(RIPPLE))  # keep vector loops in single precision
_FWHM = 2.355
_MEDIAN_CURVATURE = 0.6745**2 * 1.5  # the median of (f[i] − mean of its neighbours)² for unit noise
_SPIKE, _SKY_RESIDUAL, _EXCESS_NOISE = int(Fault.SPIKE), int(Fault.SKY_RESIDUAL), int(Fault.EXCESS_NOISE)
_DROPOUT = int(Fault.DROPOUT)


def sound_pixels(spectrum: Spectrum) -> tuple[Floats, Floats, Floats]:
    """Its own pixels without the faults that no object could show, whatever it is and whichever instrument saw it."""
    wavelength, flux, ivar = native_pixels(spectrum)
    mask_fills(flux, ivar)
    mask_below_zero(flux, ivar)
    return (wavelength, flux * (ivar > 0), ivar) if ivar.any() else native_pixels(spectrum)


@kernel
def clean(wavelength: Floats, flux: Floats, ivar: Floats, resolving_power: Floats, bright_sky_lines: Floats) -> int:
    """Mask what is not the object's light, widen errors that are too small, and return the faults found."""
    faults = _DROPOUT * mask_fills(flux, ivar)
    missing = np.empty(len(flux) - 3, np.bool_)
    for i in range(len(missing)):
        missing[i] = ivar[i + 3] == 0
    for i in places_of(missing):
        flux[i + 3] = flux[i]  # a stand-in for the continuum, when judging the neighbours
    faults |= _EXCESS_NOISE * _widen_errors(flux, ivar)
    for line in bright_sky_lines:
        faults |= _SKY_RESIDUAL * _mask_sky_line(wavelength, flux, ivar, line)
    faults |= _SPIKE * _mask_spikes(wavelength, flux, ivar, resolving_power)
    return faults | _DROPOUT * mask_below_zero(flux, ivar)


@kernel
def mask_fills(flux: Floats, ivar: Floats) -> bool:
    """Mask stretches without noise in a spectrum that has it: they were interpolated, or filled with a constant."""
    a, b, c, d, weight = flux[:-3], flux[1:-2], flux[2:-1], flux[3:], ivar[1:-2]
    rough, quiet = np.empty_like(a), np.empty(len(a), np.bool_)
    for i in range(len(a)):  # The third difference is zero on a line, and all but zero on a spline.
        third = d[i] - a[i] + np.float32(3) * (b[i] - c[i])
        # It is 1 for pure noise. An object's own structure is smooth, so less of it shows here than between pixels.
        rough[i] = third * third * np.float32(1 / 20) * _precision(weight[i], np.float32(0.3) * b[i])
        quiet[i] = (rough[i] < np.float32(FILL_NOISE**2)) & (weight[i] > 0)
    fours = places_of(quiet[: len(a) // 4 * 4].view(np.uint32) == np.uint32(0x01010101))
    if not len(fours):
        return False
    noise = np.minimum(rough, np.float32(2)).sum() / np.count_nonzero(weight)  # clipped, so that lines count little
    found, stop = False, 0
    for four in fours:
        if noise > RESAMPLED_NOISE**2 and 4 * four >= stop:
            start = stop = 4 * four
            while start > 0 and quiet[start - 1]:
                start -= 1
            while stop < len(quiet) and quiet[stop]:
                stop += 1
            # Resampling leaves some real stretches nearly this quiet, so a fill must be significantly quieter.
            evidence = (stop - start) * np.log(noise * FILL_NOISE**2 / rough[start + 1 : stop - 1].mean())
            if (
                stop + 3 - start >= (SHORTEST_FILL if noise > LEAST_NOISE**2 else LONG_FILL)
                and evidence > SIGNIFICANT**2
            ):
                found, ivar[start : stop + 3] = True, 0
    return found


@kernel
def mask_below_zero(flux: Floats, ivar: Floats) -> bool:
    """Mask troughs that go further below zero than noise and the sky's subtraction explain, with their flanks."""
    low = np.empty(len(flux), np.bool_)
    for i in range(len(flux)):
        low[i] = flux[i] * abs(flux[i]) * ivar[i] < np.float32(-(SPIKE_PIXEL**2))
    found, stop, seeds = False, 0, places_of(low)
    if len(seeds) and 3 * np.count_nonzero(flux < 0) > len(flux):
        return False  # It has no continuum, and masking would lend it one.
    for seed in seeds:
        if seed < stop:
            continue
        start, stop = seed - _run_below(flux[:seed][::-1], 0.0), seed + _run_below(flux[seed:], 0.0)
        precision = np.sqrt(ivar[start:stop])
        beyond = -(flux[start:stop] * precision).sum() - SKY_ERROR * np.count_nonzero(precision)
        chance = SIGNIFICANT * np.sqrt(np.count_nonzero(precision))
        if beyond > chance:
            reach = NOISE_BLOCK // 2 + 4 * (stop - start)
            blue, red = median(flux[max(start - reach, 0) : start]), median(flux[stop : stop + reach])
            if beyond - SKY_SHARE * abs(np.fmax(blue, red)) * precision.sum() > chance:
                start, stop = start - _run_below(flux[:start][::-1], blue), stop + _run_below(flux[stop:], red)
                found, ivar[start:stop] = True, 0
    return found


@kernel
def _run_below(flux: Floats, level: float) -> int:
    """How many pixels, from the first, lie below a level."""
    count = 0
    while count < len(flux) and flux[count] < level:
        count += 1
    return count


@kernel
def _widen_errors(flux: Floats, ivar: Floats) -> bool:
    """Where neighbouring pixels scatter far more than their errors allow, believe the scatter."""
    left, middle, right, weight = flux[:-2], flux[1:-1], flux[2:], ivar[1:-1]
    curvature = np.empty_like(middle)
    for i in range(len(middle)):
        bend = middle[i] - np.float32(0.5) * (left[i] + right[i])
        curvature[i] = bend * bend * _precision(weight[i], middle[i])
    found, stated = False, ivar.copy()
    for start in range(0, len(middle) - NOISE_BLOCK // 2, NOISE_BLOCK):
        if _is_mostly_above(curvature, start, start + NOISE_BLOCK, EXCESS_NOISE**2 * _MEDIAN_CURVATURE):
            found, factor = True, median(curvature[start : start + NOISE_BLOCK]) / _MEDIAN_CURVATURE
            for i in range(max(start - NOISE_BLOCK // 2, 0), min(start + 3 * NOISE_BLOCK // 2, len(ivar))):
                ivar[i] = min(ivar[i], stated[i] / factor)
    return found


@kernel
def _is_mostly_above(values: Floats, start: int, stop: int, limit: float) -> bool:
    block, above = values[start:stop], np.int32(0)
    for i in range(len(block)):
        above = np.int32(above + (block[i] > np.float32(limit)))
    return bool(above > len(block) // 2)


@kernel
def _mask_sky_line(wavelength: Floats, flux: Floats, ivar: Floats, line: float) -> bool:
    """Mask a sky line, twice as widely if it left a residual, and say whether it did."""
    start = _first_beyond(wavelength, line * (1 - SKY_HALF_WIDTH))
    stop = _first_beyond(wavelength, line * (1 + SKY_HALF_WIDTH))
    residual = False
    if start >= 3 and stop + 3 <= len(flux):
        base = _baseline(flux, start, stop)
        for i in range(start, stop):
            residual |= abs(flux[i] - base) > SIGNIFICANT * _scatter(ivar[i], 4 * base)
    margin = residual * (stop - start) // 2
    ivar[max(start - margin, 0) : stop + margin] = 0
    return residual


@kernel
def _mask_spikes(wavelength: Floats, flux: Floats, ivar: Floats, resolving_power: Floats) -> bool:
    """Mask runs of pixels that lack the wings which the spectrograph gives to any real line."""
    left, right, weight = flux[:-1], flux[1:], ivar[1:]
    jumps = np.empty(len(left), np.bool_)
    for i in range(len(jumps)):
        jumps[i] = (right[i] - left[i]) ** 2 * _precision(weight[i], left[i]) > np.float32(JUMP**2)
    found = False
    for before in places_of(jumps[2 : max(len(flux) - WIDEST_SPIKE - 4, 0)]):
        start = before + 3
        power = _interpolate(resolving_power, wavelength[start])
        sigma = max(wavelength[start] / power / _FWHM / (wavelength[start + 1] - wavelength[start]), NARROWEST_LINE)
        for stop in range(start + 1, start + WIDEST_SPIKE + 1):
            if jumps[stop - 1] and _is_spike(flux, ivar, start, stop, sigma):
                found = True
                ivar[start - 1 : stop + 1] = 0
                break
    return found


@kernel
def _is_spike(flux: Floats, ivar: Floats, start: int, stop: int, sigma: float) -> bool:
    """For a Gaussian of σ pixels or wider, f[i − 1] f[i + 1] ≥ f[i]² falloff, where falloff = exp(−1 / σ²)."""
    base = _baseline(flux, start, stop)
    sign = 1.0 if flux[start] > base else -1.0
    peak = 0.0
    for i in range(start, stop):
        height = sign * (flux[i] - base) / _scatter(ivar[i], base)
        if height < SPIKE_PIXEL:
            return False
        peak = max(peak, height)
    if peak <= SIGNIFICANT:
        return False
    falloff, first, last = np.exp(-1 / sigma**2), sign * (flux[start] - base), sign * (flux[stop - 1] - base)
    if stop - start == 1:
        expected = 2 * np.sqrt(falloff) * first
    else:
        second, last_but_one = sign * (flux[start + 1] - base), sign * (flux[stop - 2] - base)
        expected = min(falloff * first / second, 0.5) * first + min(falloff * last / last_but_one, 0.5) * last
    wings = max(sign * (flux[start - 1] - base), 0) + max(sign * (flux[stop] - base), 0)
    noise = _scatter(max(ivar[start - 1], ivar[start], ivar[stop]), base)
    noise = max(noise, abs(flux[start - 3] + flux[start - 2] - flux[stop + 1] - flux[stop + 2]) / 6)
    return bool(wings < expected / 2 and expected - wings > MISSING_WINGS * noise)


@kernel
def _baseline(flux: Floats, start: int, stop: int) -> float:
    """The median of four pixels that flank a run, beyond its wings."""
    a, b, c, d = flux[start - 3], flux[start - 2], flux[stop + 1], flux[stop + 2]
    return float(max(min(a, b), min(c, d)) + min(max(a, b), max(c, d))) / 2


@kernel
def _precision(ivar: float, level: float) -> float:
    """The inverse variance of a pixel about a smooth continuum."""
    return ivar / (_ONE + ivar * (_RIPPLE * level) * (_RIPPLE * level))


@kernel
def _scatter(ivar: float, level: float) -> float:
    return float(1 / np.sqrt(_precision(ivar, level)))


@kernel
def _first_beyond(wavelength: Floats, value: float) -> int:
    low, high = 0, len(wavelength)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if wavelength[middle] > value else (middle + 1, high)
    return low


@kernel
def _interpolate(knots: Floats, x: float) -> float:
    y = knots[0, 1]
    for k in range(1, len(knots)):
        y += (knots[k, 1] - knots[k - 1, 1]) * min(max((x - knots[k - 1, 0]) / (knots[k, 0] - knots[k - 1, 0]), 0), 1)
    return float(y)
