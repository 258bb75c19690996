"""Errors: from any of their usual forms, or from the scatter of the flux itself."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from broker.spectra.lines import LIGHT_KM_S, STRONG_EMISSION, WEAK_EMISSION
from broker.spectra.smoothing import Smoothing, curvature, smoothing_of
from broker.support.arrays import Floats, Ints

ErrorKind = Literal["sigma", "variance", "ivar"]
ERROR_KINDS: tuple[ErrorKind, ...] = get_args(ErrorKind)
# Each kind is the standard deviation to this power.
ERROR_POWERS: dict[ErrorKind, int] = {"sigma": 1, "variance": 2, "ivar": -2}

# Long enough that a line does not move a stretch's median, short enough to follow the instrument's response.
STRETCH_PIXELS = 150
# Turns the median of |2 f[i] - f[i-2] - f[i+2]| into a standard deviation (Stoehr et al. 2008, ASPC 394, 505).
# Skipping the nearest pixels avoids the correlation that resampling leaves between them.
_TO_SIGMA = 1.482602 / np.sqrt(6)
_LAG = 2
# Nobody smooths noise more widely than this, so wider structure is the object's own, as a supernova's is.
WIDEST_NOISE_KM_S = 1500
LINE_REACH_KM_S = 300
# The variance that a blurred line adds, per unit of its height in σ and per pixel of smoothing.
BLUR = 2
# An unnamed column must predict the scatter to within this factor, and its rivals must miss by this many times more.
# Custom favours sigma. Near a noise of 1 the three are alike, and no guess is safe.
WORST_FIT = 3.0
CLEAR_LEAD: dict[ErrorKind, float] = {"sigma": 1.5, "variance": 3.5, "ivar": 3.5}


def to_ivar(errors: Floats, kind: ErrorKind) -> Floats:
    """Inverse variance, which is zero wherever the error is not a positive, finite number."""
    with np.errstate(all="ignore"):
        ivar = errors ** (-2 / ERROR_POWERS[kind])
    return np.where((errors > 0) & np.isfinite(ivar), ivar, 0)


def _in_order(wavelength: Floats, flux: Floats) -> Ints:
    """The usable pixels, by wavelength. A flux of exactly zero is taken for a gap."""
    usable = np.flatnonzero(np.isfinite(flux) & (flux != 0) & (wavelength > 0))
    return usable[np.argsort(wavelength[usable])]


def _pixel_km_s(wavelength: Floats) -> float:
    return LIGHT_KM_S * float(np.log(wavelength[-1] / wavelength[0])) / len(wavelength) if len(wavelength) else 0


def _smoothing(wavelength: Floats, flux: Floats) -> Smoothing | None:
    smoothing = smoothing_of(flux)
    return smoothing if smoothing and smoothing.pixels * _pixel_km_s(wavelength) < WIDEST_NOISE_KM_S else None


def _scatter(wavelength: Floats, flux: Floats, pixels: Ints, shared: float = 1) -> tuple[Sequence[Ints], Floats]:
    """Stretches of these pixels, and the standard deviation of the flux in each. `shared` pixels count as one."""
    is_coarse = 2 * _LAG * _pixel_km_s(wavelength[pixels]) > WIDEST_NOISE_KM_S
    lag = max(1 if is_coarse else _LAG, round(shared / 2))
    if len(pixels) <= 2 * lag:
        return [], np.empty(0)
    stretches = np.array_split(pixels, max(1, int(len(pixels) / (STRETCH_PIXELS * np.sqrt(shared)))))
    return stretches, _TO_SIGMA * np.array([np.median(curvature(flux[stretch], lag)) for stretch in stretches])


def estimate_ivar(wavelength: Floats, flux: Floats) -> Floats:
    """Inverse variance from the scatter between nearby pixels, with the noise that any smoothing has hidden."""
    pixels = _in_order(wavelength, flux)
    smoothing = _smoothing(wavelength[pixels], flux[pixels])
    stretches, sigma = _scatter(wavelength, flux, pixels, smoothing.pixels if smoothing else 1)
    if not stretches:
        return np.zeros_like(flux)
    if smoothing and sigma.any():
        sigma *= max(smoothing.sigma / np.exp(np.log(sigma[sigma > 0]).mean()), 1)
    centres = [np.median(wavelength[stretch]) for stretch in stretches]
    return to_ivar(np.interp(wavelength, centres, sigma) * (flux != 0), "sigma")


def with_blurred_lines(wavelength: Floats, flux: Floats, ivar: Floats, redshift: float) -> Floats:
    """An estimated ivar that allows for smoothing having widened the usual emission lines.

    The variance grows in step with each line's height, as photon noise does. Other wavelengths keep their depth.
    """
    pixels = _in_order(wavelength, np.where(ivar > 0, flux, np.nan))
    if not (smoothing := _smoothing(wavelength[pixels], flux[pixels])):
        return ivar
    rest, values, sigma = wavelength[pixels] / (1 + redshift), flux[pixels], ivar[pixels] ** -0.5
    reach, height = round(smoothing.pixels), np.zeros(len(pixels))
    for line in (*STRONG_EMISSION, *WEAK_EMISSION):
        first, last = rest.searchsorted(line.wavelength * (1 + np.array([-1, 1]) * LINE_REACH_KM_S / LIGHT_KM_S))
        if first < last:
            near = slice(max(first - reach, 0), last + reach)
            around = values[max(first - STRETCH_PIXELS, 0) : last + STRETCH_PIXELS]
            height[near] = values[near] - np.median(around)
    height = np.convolve(np.maximum(height, 0), np.ones(2 * reach + 1) / (2 * reach + 1), "same")
    widened = ivar.copy()
    widened[pixels] = 1 / (sigma**2 + BLUR * (smoothing.pixels - 1) * sigma * np.maximum(height - sigma, 0))
    return widened


def recognise_errors(wavelength: Floats, flux: Floats, errors: Floats) -> ErrorKind | None:
    """The one kind of error that explains the scatter of the flux, or None if none does or several might."""
    stretches, sigma = _scatter(wavelength, flux, _in_order(wavelength, np.where(errors > 0, flux, np.nan)))
    typical = np.array([np.median(errors[pixels]) for pixels in stretches])[sigma > 0]
    if not len(typical):
        return None
    (best, kind), (rival, _), _ = sorted(
        (np.mean(np.abs(np.log(typical) / power - np.log(sigma[sigma > 0]))), kind)
        for kind, power in ERROR_POWERS.items()
    )
    return kind if best < np.log(WORST_FIT) and rival > CLEAR_LEAD[kind] * best else None
