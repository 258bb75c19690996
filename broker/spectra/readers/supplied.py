"""Adds to a spectrum what the user supplies: the catalogue's fields, and options for what it still lacks."""

from typing import Any

from broker.spectra.readers.meaning.pixels import RestFrameSpectrum
from broker.spectra.readers.options import ReadOptions
from broker.spectra.spectrum import Spectrum


def completed(spectrum: Spectrum, options: ReadOptions, listed: dict[str, Any]) -> Spectrum:
    """`listed` is what the catalogue gives for it."""
    if not (listed or options.fields or spectrum.noise_estimated) and type(spectrum) is Spectrum:
        return spectrum
    given = {field: value for field, value in options.fields.items() if getattr(spectrum, field) is None} | listed
    if given.get("redshift", spectrum.redshift) != spectrum.redshift:
        given.setdefault("redshift_warning", None)  # it was about the file's own redshift
    if type(spectrum) is RestFrameSpectrum:
        # The file's own redshift, if it has one, is the one that its wavelengths were divided by.
        z = given.get("redshift", 0) if spectrum.redshift is None else spectrum.redshift
        spectrum = Spectrum(**dict(spectrum) | {"wavelength": spectrum.wavelength * (1 + z), "redshift": z})
    return (spectrum.model_copy(update=given) if given else spectrum).allowing_for_smoothing()
