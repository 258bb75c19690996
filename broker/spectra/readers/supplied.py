"""Adds to a spectrum what the user supplies: the catalogue's fields, and options for what it still lacks."""

from pathlib import Path
from typing import Any

from broker.spectra.observation import Observation
from broker.spectra.readers.catalog import load_catalog
from broker.spectra.readers.meaning.pixels import RestFrameSpectrum
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.refusals import PartRejection, as_rejection
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Rejection


def completed(spectrum: Spectrum, path: Path, options: ReadOptions, folder: Path) -> Spectrum | Rejection:
    """`path` is the spectrum's file, and `folder` is where the catalogue's path starts."""
    catalog = load_catalog(folder / options.catalog) if options.catalog else None
    try:
        return _with(spectrum, _lacking(spectrum, options) | (catalog.fields_for(spectrum, path) if catalog else {}))
    except (Rejection, ValueError) as error:
        rejection = as_rejection(error)
        return PartRejection(rejection.cause, rejection.detail)


def _lacking(spectrum: Spectrum, options: ReadOptions) -> dict[str, Any]:
    return {field: value for field, value in options.fields.items() if getattr(spectrum, field) is None}


def _with(spectrum: Spectrum, given: dict[str, Any]) -> Spectrum:
    lines_move = isinstance(spectrum, RestFrameSpectrum)
    if given.get("redshift", spectrum.redshift) != spectrum.redshift:
        lines_move = True
        given.setdefault("redshift_warning", None)  # it was about the file's own redshift
    if isinstance(spectrum, RestFrameSpectrum):
        # The file's own redshift, if it has one, is the one that its wavelengths were divided by.
        redshift = spectrum.redshift if spectrum.has_redshift else given.get("redshift")
        spectrum = spectrum.observed(redshift or 0)
    if given:
        spectrum = spectrum.model_copy(update=Observation(**spectrum.observation() | given).observation())
    return spectrum.allowing_for_smoothing() if lines_move else spectrum
