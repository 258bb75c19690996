"""How wide a range and how fine a detail a spectrum can show."""

import math

from broker.spectra.native import native_pixels
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats

PIXELS_TO_RESOLVE = 2  # the fewest across a line's full width at half maximum


def good_range(spectrum: Spectrum) -> tuple[float, float]:
    """The wavelengths of its first and last good pixel. Raises a Rejection if it has too few."""
    wavelength, _, ivar = native_pixels(spectrum)
    first, last = wavelength[ivar > 0][[0, -1]].tolist()
    return first, last


def span(spectrum: Spectrum) -> float:
    """The natural logarithm of the ratio of those two, so that masked ends count as cut off."""
    first, last = good_range(spectrum)
    return math.log(last / first)


def resolving_power(spectrum: Spectrum) -> float:
    """The most that it can be: what the sender declared, or what the pixels allow."""
    return min(_pixels_per_fold(spectrum.wavelength) / PIXELS_TO_RESOLVE, spectrum.resolution or math.inf)


def _pixels_per_fold(wavelength: Floats) -> float:
    """For each factor of e in wavelength. The pixels may be padded or out of order."""
    if len(wavelength) and 0 < wavelength[0] < wavelength[len(wavelength) // 2] < wavelength[-1] < math.inf:
        return len(wavelength) / math.log(wavelength[-1] / wavelength[0])
    usable = wavelength[(wavelength > 0) & (wavelength < math.inf)]
    return len(wavelength) / ((math.log(usable.max() / usable.min()) if len(usable) else 0) or 1)
