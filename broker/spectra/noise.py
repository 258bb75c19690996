"""Errors: from any of their usual forms, or from the scatter of the flux itself."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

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
_STENCIL = 5
# An unnamed column must predict the scatter to within this factor, and its rivals must miss by this many times more.
# Custom favours sigma. Near a noise of 1 the three are alike, and no guess is safe.
WORST_FIT = 3.0
CLEAR_LEAD: dict[ErrorKind, float] = {"sigma": 1.5, "variance": 3.5, "ivar": 3.5}


def to_ivar(errors: Floats, kind: ErrorKind) -> Floats:
    """Inverse variance, which is zero wherever the error is not a positive, finite number."""
    with np.errstate(all="ignore"):
        ivar = errors ** (-2 / ERROR_POWERS[kind])
    return np.where((errors > 0) & np.isfinite(ivar), ivar, 0)


def _scatter(wavelength: Floats, flux: Floats) -> tuple[Sequence[Ints], Floats]:
    """Stretches of neighbouring pixels, and the standard deviation of the flux in each."""
    usable = np.flatnonzero(np.isfinite(flux) & (flux != 0) & (wavelength > 0))
    if len(usable) < _STENCIL:
        return [], np.empty(0)
    stretches = np.array_split(usable[np.argsort(wavelength[usable])], max(1, len(usable) // STRETCH_PIXELS))
    curvatures = (2 * flux[pixels[2:-2]] - flux[pixels[:-4]] - flux[pixels[4:]] for pixels in stretches)
    return stretches, _TO_SIGMA * np.array([np.median(np.abs(curvature)) for curvature in curvatures])


def estimate_ivar(wavelength: Floats, flux: Floats) -> Floats:
    """Inverse variance from the scatter between nearby pixels. A flux of exactly zero is taken for a gap."""
    stretches, sigma = _scatter(wavelength, flux)
    if not stretches:
        return np.zeros_like(flux)
    centres = [np.median(wavelength[pixels]) for pixels in stretches]
    return to_ivar(np.interp(wavelength, centres, sigma) * (flux != 0), "sigma")


def recognise_errors(wavelength: Floats, flux: Floats, errors: Floats) -> ErrorKind | None:
    """The one kind of error that explains the scatter of the flux, or None if none does or several might."""
    stretches, sigma = _scatter(wavelength, np.where(errors > 0, flux, np.nan))
    typical = np.array([np.median(errors[pixels]) for pixels in stretches])[sigma > 0]
    if not len(typical):
        return None
    (best, kind), (rival, _), _ = sorted(
        (np.mean(np.abs(np.log(typical) / power - np.log(sigma[sigma > 0]))), kind)
        for kind, power in ERROR_POWERS.items()
    )
    return kind if best < np.log(WORST_FIT) and rival > CLEAR_LEAD[kind] * best else None
