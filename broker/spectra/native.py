"""A spectrum's own pixels, in order and in single precision."""

import math

import numpy as np

from broker.jit import kernel
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats
from broker.support.errors import Cause, Rejection

# Å. Nanometres, microns and logarithms all end below the first; no spectrum that meets a grid begins above the second.
PLAUSIBLE_WAVELENGTHS = (1_500, 100_000)
MIN_GOOD_PIXELS = 10
# In units of the typical noise. Beyond these a pixel is a fill value, and would drown its neighbours when resampled.
MAX_SIGNAL, MIN_PRECISION, MAX_PRECISION = np.float32(1e9), np.float32(1e-9), np.float32(1e9)
SAMPLING = 31  # every so many pixels tell the typical noise

_ZERO = np.float32(0)


def native_pixels(spectrum: Spectrum) -> tuple[Floats, Floats, Floats]:
    """Ascending wavelengths, with flux and ivar scaled to about unit noise. Bad pixels have zero for both."""
    wavelength, flux, ivar, ascending, good = _single_precision(spectrum.wavelength, spectrum.flux, spectrum.ivar)
    if not ascending:
        wavelength, flux, ivar = _sorted(wavelength, flux, ivar)
        good = int(np.count_nonzero(ivar))
    if good < MIN_GOOD_PIXELS:
        detail = f"only {good} of {len(spectrum.flux)} pixels have a wavelength, a finite flux and a positive ivar"
        if 2 * np.isposinf(spectrum.ivar).sum() > len(spectrum.ivar):
            detail = "ivar is infinite in most pixels: it overflowed, or the errors are zero. Rescale the flux"
        raise Rejection(Cause.NO_GOOD_PIXELS, detail)
    if wavelength[-1] < PLAUSIBLE_WAVELENGTHS[0] or wavelength[0] > PLAUSIBLE_WAVELENGTHS[1]:
        detail = f"wavelengths from {wavelength[0]:g} to {wavelength[-1]:g} are implausible in Å: check their unit"
        raise Rejection(Cause.BAD_WAVELENGTH, detail)
    return wavelength, flux, ivar


@kernel
def _single_precision(wavelength: Floats, flux: Floats, ivar: Floats) -> tuple[Floats, Floats, Floats, bool, int]:
    """The scale is a power of two, so the result is the same whether or not the spectrum has crossed the wire."""
    size, exponents, counted = len(flux), 0, 0
    for i in range(0, size, SAMPLING):
        # From the bits, with no call or branch, so that these scattered reads can overlap.
        exponent, usable = (np.float64(ivar[i]).view(np.int64) >> 52) - 1022, (ivar[i] > 0) & (ivar[i] < np.inf)
        exponents, counted = exponents + usable * exponent, counted + usable
    scale = flux.dtype.type(math.ldexp(1.0, int(exponents // max(2 * counted, 1))))
    w, f, p = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.float32)
    good, inverse = np.int32(0), ivar.dtype.type(1 / scale)
    for i in range(size):
        signal, precision = flux[i] * scale, ivar[i] * inverse * inverse
        usable = (abs(signal) < MAX_SIGNAL) & (precision > MIN_PRECISION) & (precision < MAX_PRECISION)
        w[i], f[i], p[i] = wavelength[i], signal if usable else _ZERO, precision if usable else _ZERO
        good = np.int32(good + usable)
    rises, later = np.int32(0), w[1:]
    for i in range(len(later)):
        rises = np.int32(rises + (w[i] < later[i]))
    return w, f, p, rises == size - 1 and w[0] > 0 and w[-1] < np.inf, int(good)


def _sorted(wavelength: Floats, flux: Floats, ivar: Floats) -> tuple[Floats, Floats, Floats]:
    """Drop padding and rows given twice, and combine measurements at one wavelength by inverse variance."""
    rows = np.column_stack([wavelength, flux, ivar])[np.isfinite(wavelength) & (wavelength > 0)]
    given, values, weights = np.unique(rows, axis=0).T.astype(np.float64)
    distinct, place = np.unique(given, return_inverse=True)
    weight = np.bincount(place, weights)
    mean = np.bincount(place, weights * values) / np.where(weight > 0, weight, 1)
    return distinct.astype(np.float32), mean.astype(np.float32), weight.astype(np.float32)
