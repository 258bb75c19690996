"""How fine a detail a spectrum can show."""

import math

from broker.spectra.spectrum import Spectrum

PIXELS_TO_RESOLVE = 2  # the fewest across a line's full width at half maximum


def span(spectrum: Spectrum) -> float:
    """The natural logarithm of the ratio of its last wavelength to its first, or 0 if it has none."""
    wavelength = spectrum.wavelength
    if len(wavelength) and 0 < wavelength[0] < wavelength[len(wavelength) // 2] < wavelength[-1] < math.inf:
        return math.log(wavelength[-1] / wavelength[0])
    usable = wavelength[(wavelength > 0) & (wavelength < math.inf)]
    return math.log(usable.max() / usable.min()) if len(usable) else 0


def resolving_power(spectrum: Spectrum) -> float:
    """The most that it can be: what the sender declared, or what the pixels allow."""
    return min(len(spectrum.wavelength) / PIXELS_TO_RESOLVE / (span(spectrum) or 1), spectrum.resolution or math.inf)
