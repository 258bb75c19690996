"""Bring spectra to one rest-frame grid and one scale (Rotman et al. 2019, section 5.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from pydantic import Field, field_validator

from broker.jit import borrowing_kernel, kernel
from broker.jit.searches import median
from broker.spectra.cleaning import clean
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.instruments import INSTRUMENTS, Instrument, survey_name
from broker.spectra.native import native_pixels
from broker.spectra.resample import resample
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Bools, Columns, Floats, Ints
from broker.support.errors import Cause, Rejection
from broker.support.settings import Settings

REDSHIFTS = (-0.01, 6.5)  # from the fastest approaching stars; beyond lie pipelines' placeholders
BRIGHTEST = 1e4  # times the median; no line is higher, and the clip keeps float32 sums finite
MAX_SNR = 1e4


class Preprocessing(Settings):
    """How a spectrum becomes a row of pixels. A model stores these settings and always applies them."""

    grid: Grid = Grid()
    min_coverage: float = Field(default=0.5, gt=0, le=1)
    min_snr: float = Field(default=1.0, gt=0)
    mask_artefacts: bool = True
    instruments: dict[str, Instrument] = INSTRUMENTS
    """By survey. Those given are added to those provided, and any other survey is treated as SDSS."""

    @field_validator("instruments")
    @classmethod
    def _add_provided(cls, given: dict[str, Instrument]) -> dict[str, Instrument]:
        return INSTRUMENTS | {survey_name(survey): instrument for survey, instrument in given.items()}


@dataclass(frozen=True)
class Batch(Columns):
    """Spectra on the grid, one a row, in float32 and in units of their median flux."""

    flux: Floats  # NaN where missing
    ivar: Floats  # 0 where missing
    redshift: Floats
    snr: Floats
    coverage: Floats
    instrument: Ints  # its place in Preprocessing.instruments
    faults: Ints  # Fault bits

    @property
    def mask(self) -> Bools:
        """Which pixels were observed."""
        return self.ivar > 0

    def scale_to(self, template: Floats) -> Self:
        """Rescale each row in place to the template's median over the same pixels, so that coverage does not matter."""
        _scale_rows(self.flux, self.ivar, template)
        return self


def preprocess(spectra: Sequence[Spectrum], settings: Preprocessing) -> tuple[Batch, dict[int, Rejection]]:
    """A row for each usable spectrum, in order, and why each of the others was refused, by its position."""
    edges = _edges(settings.grid)
    flux, ivar = np.empty((2, len(spectra), settings.grid.size), np.float32)
    places = {survey: place for place, survey in enumerate(settings.instruments)}
    tables = [(np.array(i.resolving_power), np.array(i.bright_sky_lines)) for i in settings.instruments.values()]
    rows: list[tuple[float, float, float, int, int]] = []
    refused = {}
    for position, spectrum in enumerate(spectra):
        try:
            redshift, native = _redshift(spectrum), native_pixels(spectrum)
            instrument = places.get(survey_name(spectrum.survey), 0)
            faults = clean(*native, *tables[instrument]) if settings.mask_artefacts else 0
            row = flux[len(rows)], ivar[len(rows)]
            coverage = resample(*native, edges, 1 + redshift, *row)
            if coverage < settings.min_coverage:
                raise _low_coverage(native[0], redshift, coverage, settings)
        except Rejection as rejection:
            refused[position] = rejection
            continue
        snr = _normalise(*row)
        rows.append((redshift, snr, coverage, instrument, faults if snr >= settings.min_snr else Fault.NO_SIGNAL))
    z, snrs, coverages, instruments, bits = np.array(rows).reshape(-1, 5).T.copy()
    return Batch(flux[: len(z)], ivar[: len(z)], z, snrs, coverages, instruments.astype(int), bits.astype(int)), refused


@cache
def _edges(grid: Grid) -> Floats:
    return grid.wavelength(np.arange(grid.size + 1) - 0.5)


def _redshift(spectrum: Spectrum) -> float:
    if spectrum.redshift is None:
        raise Rejection(Cause.BAD_REDSHIFT, "the redshift is missing")
    if not REDSHIFTS[0] <= spectrum.redshift <= REDSHIFTS[1]:
        raise Rejection(
            Cause.BAD_REDSHIFT, f"redshift {spectrum.redshift:g} is not from {REDSHIFTS[0]} to {REDSHIFTS[1]}"
        )
    return spectrum.redshift


def _low_coverage(wavelength: Floats, redshift: float, coverage: float, settings: Preprocessing) -> Rejection:
    return Rejection(
        Cause.LOW_COVERAGE,
        f"good pixels cover {coverage:.0%} of the grid, {settings.grid.first:g} to {settings.grid.last:g} Å at rest, "
        f"and {settings.min_coverage:.0%} is needed (wavelengths {wavelength[0]:g} to {wavelength[-1]:g} Å "
        f"at redshift {redshift:.4g})",
    )


@kernel
def rescale(flux: Floats, ivar: Floats, template: Floats) -> tuple[float, float]:
    """Scale a row afresh, after its pixels were changed or masked, and return its new S/N and coverage."""
    seen = np.int32(0)
    for j in range(len(flux)):
        flux[j], seen = flux[j] if ivar[j] else np.float32(np.nan), np.int32(seen + (ivar[j] != 0))
    snr = _normalise(flux, ivar)
    _scale_to(flux, ivar, template)
    return snr, int(seen) / len(flux)


@kernel
def _normalise(flux: Floats, ivar: Floats) -> float:
    """Divide by the median, if it is positive, and return the median's signal-to-noise ratio."""
    level = median(flux)
    precision = np.empty(len(ivar) // 8, np.float32)
    for j in range(len(precision)):
        precision[j] = ivar[8 * j] if ivar[8 * j] > 0 else np.nan
    snr = level * np.sqrt(median(precision))
    if not snr > 0:
        return 0.0
    _multiply(flux, ivar, 1 / level)
    return float(min(snr, MAX_SNR))


@kernel
def _scale_rows(flux: Floats, ivar: Floats, template: Floats) -> None:
    for n in range(len(flux)):
        _scale_to(flux[n], ivar[n], template)


@kernel
def _scale_to(flux: Floats, ivar: Floats, template: Floats) -> None:
    observed = np.empty_like(template)
    for j in range(len(template)):
        observed[j] = template[j] if ivar[j] > 0 else np.float32(np.nan)
    _multiply(flux, ivar, median(observed))


@borrowing_kernel
def _multiply(flux: Floats, ivar: Floats, factor: float) -> None:
    scale, top, surest = np.float32(factor), np.float32(BRIGHTEST), np.float32(MAX_SNR**2)
    for j in range(len(flux)):
        value, precision = flux[j] * scale, ivar[j] / scale / scale
        value = top if value > top else -top if value < -top else value
        flux[j] = value if precision > 0 else np.float32(np.nan)
        ivar[j] = surest if precision > surest else precision
