"""Bring spectra to one rest-frame grid and one scale (Rotman et al. 2019, section 5.2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator

from broker.jit import kernel
from broker.jit.searches import median
from broker.spectra.cleaning import clean
from broker.spectra.faults import Fault
from broker.spectra.grid import MIN_PIXELS, Grid
from broker.spectra.instruments import INSTRUMENTS, Instrument, survey_name
from broker.spectra.lines import QUASAR_LINES
from broker.spectra.native import native_pixels
from broker.spectra.observation import REDSHIFTS
from broker.spectra.resample import resample
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Bools, Columns, Floats, Ints
from broker.support.errors import Cause, Rejection
from broker.support.settings import Settings

BRIGHTEST = 1e4  # times the median; no line is higher, and the clip keeps float32 sums finite
MAX_SNR = 1e4
FAINTEST_SNR = 0.25  # in a pixel. A fainter continuum cannot be told from what subtracting the sky leaves.
LINE_PIXELS, LINE_SIGNAL = 9, 6.0  # an emission line is signal if it reaches so many σ over so many pixels
UNSURE_ENDS = 0.01  # in wavelength. A response falls steeply there, and only the sender's errors would show it.
WIDEST = (300, 300_000)  # rest-frame Å beyond which no grid reaches


class Preprocessing(Settings):
    """How a spectrum becomes a row of pixels. A model stores these settings and always applies them."""

    grid: Grid = Grid()
    min_coverage: float = Field(default=0.5, gt=0, le=1)
    min_snr: float = Field(default=FAINTEST_SNR, gt=0)
    mask_artefacts: bool = True
    fit_velocity: bool = Field(default_factory=lambda settings: settings.get("mask_artefacts", True))
    """Whether to take out a small error in each redshift. Like masking, it is a step that the paper does not have."""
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
    velocity: Floats  # the km/s that were taken out of the given redshift

    @property
    def mask(self) -> Bools:
        """Which pixels were observed."""
        return self.ivar > 0

    def scale_to(self, template: Floats) -> Self:
        """Rescale each row in place to the template's median over the same pixels, so that coverage does not matter."""
        _scale_rows(self.flux, self.ivar, template)
        return self


class Cleaned(NamedTuple):
    """A spectrum's own pixels, with the faults that show on them masked."""

    pixels: tuple[Floats, Floats, Floats]  # wavelength, flux and ivar
    redshift: float
    instrument: int
    faults: int


class Cleaner:
    def __init__(self, settings: Preprocessing) -> None:
        self._masking = settings.mask_artefacts
        self._places = {survey: place for place, survey in enumerate(settings.instruments)}
        self._tables = [
            (np.array(i.resolving_power), np.array(i.bright_sky_lines)) for i in settings.instruments.values()
        ]

    def __call__(self, spectrum: Spectrum, redshift: float | None = None) -> Cleaned:
        """At a redshift, by default its own. Raises a Rejection if the spectrum has no usable redshift or pixels."""
        redshift, pixels = _redshift(spectrum) if redshift is None else redshift, native_pixels(spectrum)
        instrument = self._places.get(survey_name(spectrum.survey), 0)
        if self._masking and spectrum.noise_estimated:
            wavelength, _, ivar = pixels
            first, last = wavelength[ivar > 0][[0, -1]] * (1 + UNSURE_ENDS, 1 - UNSURE_ENDS)
            ivar *= (first < wavelength) & (wavelength < last) | (last <= first)
        return Cleaned(pixels, redshift, instrument, clean(*pixels, *self._tables[instrument]) if self._masking else 0)


def preprocess(
    spectra: Sequence[Spectrum], settings: Preprocessing, redshifts: Sequence[float] = ()
) -> tuple[Batch, dict[int, Rejection]]:
    """A row for each usable spectrum, in order, and why each of the others was refused, by its position."""
    edges, cleaner = _edges(settings.grid), Cleaner(settings)
    flux, ivar = np.empty((2, len(spectra), settings.grid.size), np.float32)
    rows: list[tuple[float, int, int]] = []
    refused = {}
    for position, spectrum in enumerate(spectra):
        try:
            pixels, redshift, instrument, faults = cleaner(spectrum, redshifts[position] if redshifts else None)
            coverage = resample(*pixels, edges, 1 + redshift, flux[len(rows)], ivar[len(rows)])
            if coverage < settings.min_coverage:
                raise _low_coverage(pixels[0], redshift, coverage, settings)
            rows.append((redshift, instrument, faults))
        except Rejection as rejection:
            refused[position] = rejection
    z, instruments, bits = np.array(rows).reshape(-1, 3).T.copy()
    return normalised(flux[: len(z)], ivar[: len(z)], z, instruments.astype(int), bits.astype(int), settings), refused


def normalised(flux: Floats, ivar: Floats, z: Floats, instrument: Ints, faults: Ints, settings: Preprocessing) -> Batch:
    """The batch of rows that are on the grid already. They are divided by their medians in place."""
    snr, coverage = _normalise_rows(flux, ivar)
    faults = faults.copy()
    for n in np.flatnonzero(snr < settings.min_snr):
        if not _has_emission(flux[n], ivar[n], settings.grid):
            faults[n] = Fault.NO_SIGNAL
    return Batch(flux, ivar, z, snr, coverage, instrument, faults, np.zeros(len(z)))


def _has_emission(flux: Floats, ivar: Floats, grid: Grid) -> bool:
    """Whether a strong line stands out at its own place, as it may in an object with no continuum to speak of."""
    centres = grid.pixels_of(QUASAR_LINES.emission)
    pixels = centres[grid.holds(centres, LINE_PIXELS)][:, None] + np.arange(LINE_PIXELS) - LINE_PIXELS // 2
    excess = np.nan_to_num(flux[pixels] - median(flux)) * ivar[pixels]
    stands_out = (excess.sum(axis=1) > LINE_SIGNAL * np.sqrt(ivar[pixels].sum(axis=1))).any()
    # No continuum is not a negative one, which a faulty subtraction leaves.
    return bool(stands_out and np.nanquantile(flux * np.sqrt(ivar), 0.1) > -LINE_SIGNAL / 2)


def on_lattice(cleaned: Cleaned, lattice: Grid) -> tuple[int, Floats, Floats]:
    """A whole spectrum at rest, on a grid's pixels carried on past its ends: the first pixel, the flux and the ivar."""
    wavelength, _, weights = cleaned.pixels
    good = weights > 0
    ends = wavelength[np.array([good.argmax(), -1 - good[::-1].argmax()])]
    start, stop = np.rint(lattice.pixel((ends / (1 + cleaned.redshift)).clip(*WIDEST))).astype(int).tolist()
    flux, ivar = np.empty((2, stop + 1 - start), np.float32)
    resample(*cleaned.pixels, lattice.wavelength(np.arange(start, stop + 2) - 0.5), 1 + cleaned.redshift, flux, ivar)
    return start, flux, ivar


def on_own_grid(spectrum: Spectrum, lattice: Grid, redshift: float) -> tuple[Grid, Floats, Floats]:
    """All of a spectrum at rest, to look at. Raises a Rejection if it has nothing to show."""
    start, flux, ivar = on_lattice(Cleaned(native_pixels(spectrum), redshift, 0, 0), lattice)
    padding = (0, max(MIN_PIXELS - len(flux), 0))
    flux, ivar = np.pad(flux, padding, constant_values=np.nan), np.pad(ivar, padding)
    _normalise_rows(flux[None], ivar[None])
    return lattice.part(start, start + len(flux)), flux, ivar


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
    covered, needed = math.floor(100 * coverage), math.ceil(round(100 * settings.min_coverage, 6))
    return Rejection(
        Cause.LOW_COVERAGE,
        f"good pixels cover {covered}% of the grid, {settings.grid.first:.0f} to {settings.grid.last:.0f} Å at rest, "
        f"and {needed}% is needed (wavelengths {wavelength[0]:g} to {wavelength[-1]:g} Å "
        f"at redshift {redshift:.4g})",
    )


@kernel
def rescale(flux: Floats, ivar: Floats, template: Floats) -> tuple[float, float]:
    """Scale a row afresh, after its pixels were changed or masked, and return its new S/N and coverage."""
    coverage, snr = _blank_masked(flux, ivar), _normalise(flux, ivar)
    _scale_to(flux, ivar, template)
    return snr, coverage


@kernel
def _normalise_rows(flux: Floats, ivar: Floats) -> tuple[Floats, Floats]:
    """Each row's S/N and coverage."""
    snr, coverage = np.empty(len(flux)), np.empty(len(flux))
    for n in range(len(flux)):
        coverage[n], snr[n] = _blank_masked(flux[n], ivar[n]), _normalise(flux[n], ivar[n])
    return snr, coverage


@kernel
def _blank_masked(flux: Floats, ivar: Floats) -> float:
    """Set the flux of masked pixels to NaN, and return the share of the others."""
    seen = np.int32(0)
    for j in range(len(flux)):
        flux[j], seen = flux[j] if ivar[j] else np.float32(np.nan), np.int32(seen + (ivar[j] != 0))
    return int(seen) / len(flux)


@kernel
def _normalise(flux: Floats, ivar: Floats) -> float:
    """Divide by the median, or by the faintest level that the noise could show, and return the median's S/N."""
    level = median(flux)
    precision = np.empty(len(ivar) // 8, np.float32)
    for j in range(len(precision)):
        precision[j] = ivar[8 * j] if ivar[8 * j] > 0 else np.nan
    noise = 1 / np.sqrt(median(precision))
    if not noise > 0:
        return 0.0
    _multiply(flux, ivar, 1 / max(level, FAINTEST_SNR * noise))
    return float(min(max(level / noise, 0), MAX_SNR))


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


@kernel
def _multiply(flux: Floats, ivar: Floats, factor: float) -> None:
    scale, top, surest = np.float32(factor), np.float32(BRIGHTEST), np.float32(MAX_SNR**2)
    inverse = np.float32(1) / scale
    for j in range(len(flux)):
        value, precision = flux[j] * scale, ivar[j] * inverse * inverse
        value = top if value > top else -top if value < -top else value
        flux[j] = value if precision > 0 else np.float32(np.nan)
        ivar[j] = surest if precision > surest else precision
