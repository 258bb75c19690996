"""From the columns of one arm to its pixels, in the units and the frame that a Spectrum has."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from broker.spectra.instruments import survey_name
from broker.spectra.noise import ERROR_POWERS, ErrorKind, recognise_errors
from broker.spectra.observation import usable_redshift
from broker.spectra.readers.meaning.doppler import dopcor_redshift
from broker.spectra.readers.meaning.headings import UNCLEAR
from broker.spectra.readers.meaning.keywords import Declared
from broker.spectra.readers.meaning.layout import SAY_COLUMNS, Arm, Chosen
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.sdss import BAD_PIXEL, bad_pixels
from broker.spectra.spectrum import MAX_PIXELS, Spectrum, converted, digest
from broker.spectra.units import flux_power, is_calibrated, is_magnitude, to_angstrom
from broker.support.arrays import Bools, Floats
from broker.support.errors import Cause, Rejection

_FIBRE_BITS = 16  # SDSS's lower mask bits describe the fibre, and its higher ones the pixel
# A unit whose measure of light is squared, alone or with all the rest: erg2 s-2, 1/mJy^2 or (erg/s/cm2/A)**-2.
_SQUARED = re.compile(r"(?:erg|jy|\bw|counts?|cts?|adu|electrons?|magg(?:y|ies))(?:.*\))??[*^({]*(-?)[2²](?!\d)")


class RestFrameSpectrum(Spectrum):
    """A spectrum whose file gives rest wavelengths. It waits for its redshift, which a catalogue may supply."""


class ArmReader:
    """Settles once what holds for all rows. Options outrank a column's heading, and that outranks the keywords."""

    def __init__(self, arm: Arm, declared: Declared, options: ReadOptions, *, in_bulk: bool) -> None:
        self._arm, self._declared, self._told = arm, declared, bool(options.columns)
        self._digest = _quick_digest if in_bulk else digest
        scale, self.unit = arm.wavelength.heading, _flux_unit(arm, declared, options)
        self._wavelength_unit = options.wavelength_unit or scale.unit or declared.wavelength_unit or "Å"
        self._air = options.air or bool(declared.air if scale.air is None else scale.air)
        self.calibrated = declared.calibrated
        """None if the file does not say."""
        if (options.flux_unit or declared.calibrated is None) and flux_power(self.unit) is not None:
            self.calibrated = is_calibrated(self.unit)
        at_rest = not declared.dopcor and (declared.at_rest if scale.at_rest is None else scale.at_rest)
        calibrated = declared.usually_calibrated if self.calibrated is None else self.calibrated
        self._form = RestFrameSpectrum if at_rest else Spectrum
        self._usual = vars(Spectrum(spectrum_id="-", wavelength=[], flux=[], ivar=[], flux_calibrated=calibrated))
        self._kind, self._scale = _kind_of_errors(arm)

    def read(self, values: Mapping[int, Any], fields: dict[str, Any], name: str) -> Spectrum:
        """`fields` have been checked, and `name` starts the identifier if they have none."""
        arm, flux = self._arm, _floats(values, self._arm.flux)
        if len(flux) > MAX_PIXELS:
            raise Rejection(Cause.TOO_LARGE, f"{len(flux):,} rows is over the limit of {MAX_PIXELS:,} pixels")
        wavelength = to_angstrom(_floats(values, arm.wavelength), self._wavelength_unit)
        if self._declared.dopcor:
            own = fields.get("redshift") or 0
            shift = dopcor_redshift(self._declared.dopcor, float(np.nanmedian(wavelength)), own)
            wavelength *= 1 + shift
            if shift and abs(own) < 0.001:  # such a redshift is what was left after the shift
                fields = fields | {"redshift": usable_redshift(shift)}
        bad = None
        for mask in arm.masks:
            found = _bad(values, mask, self._declared, self._told, fields.get("survey"))
            bad = found if bad is None else bad | found
        pixels = converted(wavelength, flux, self._errors(values, wavelength, flux), bad, self.unit, air=self._air)
        pixels["spectrum_id"] = f"{name}-{self._digest(pixels['wavelength'], pixels['flux'])}"
        # Every value has been checked, so it is put together as pickle does it, in a fifth of the time.
        spectrum, state = object.__new__(self._form), {**self._usual, "metadata": {}, **pixels, **fields}
        spectrum.__setstate__({"__dict__": state, "__pydantic_fields_set__": {*pixels, *fields, "flux_calibrated"}})
        return spectrum

    def _errors(self, values: Mapping[int, Any], wavelength: Floats, flux: Floats) -> tuple[ErrorKind, Floats] | None:
        if self._arm.errors is None:
            return None
        errors, kind = _floats(values, self._arm.errors), self._kind
        if kind != "ivar" and not (np.abs(errors) > 0).any():  # a placeholder for unknown errors
            return None
        if not (kind := kind or recognise_errors(wavelength, flux, errors)):
            which = f"column {self._arm.errors.place + 1}"
            raise ValueError(f"it is unclear whether {which} is sigma, variance, ivar or none of them: {SAY_COLUMNS}")
        if self._arm.errors.heading.unit == "%":
            return "sigma", errors * np.abs(flux) / 100
        return kind, errors * self._scale if self._scale else errors


def _quick_digest(wavelength: Floats, flux: Floats) -> str:
    """Checksums of the fluxes and of their middle third. SHA-256 takes longer than the rest of reading a row."""
    third, ends = len(flux) // 3, crc32(wavelength[::512].tobytes())
    return (crc32(flux.data) << 16 ^ crc32(flux[third : 2 * third].data, ends)).to_bytes(6).hex()


def _flux_unit(arm: Arm, declared: Declared, options: ReadOptions) -> str:
    """A unit that is only a factor, such as 1e-17, gives way to one that says what is measured."""
    heading = arm.flux.heading
    units = [heading.unit, heading.quantity, declared.flux_unit]
    if "mag" in units[:2]:  # this does not say which magnitudes, but another of the three may
        units = [*filter(is_magnitude, units), "mag"]
    return options.flux_unit or next((unit for unit in units if flux_power(unit) is not None), heading.unit)


def _kind_of_errors(arm: Arm) -> tuple[ErrorKind | None, float | None]:
    """Their kind if the file says it, and what puts them on the flux's scale. A squared unit outranks a name."""
    role, unit = (arm.errors.heading.role, arm.errors.heading.unit) if arm.errors else (UNCLEAR, "")
    if role in ("sigma", UNCLEAR) and (squared := _SQUARED.search(unit.lower())):
        role = "ivar" if bool(squared[1]) != ("/" in unit[: squared.start()]) else "variance"
    kind = next((kind for kind in ERROR_POWERS if kind == role), "sigma" if unit == "%" else None)
    return kind, kind and unit_ratio(unit, arm.flux.heading.unit, ERROR_POWERS[kind])


def _floats(values: Mapping[int, Any], column: Chosen) -> Floats:
    """A copy of its own, with NaN for what is masked."""
    found = values[column.place]
    try:
        is_plain = type(found) is np.ndarray
        numbers = found.astype(float) if is_plain else np.ma.filled(np.ma.asarray(found).astype(float), np.nan)
    except (TypeError, ValueError):
        raise ValueError(f"the column {column.name} does not hold numbers") from None
    if numbers.ndim == 1:
        return numbers
    if numbers.size != max(numbers.shape, default=1):
        raise ValueError(f"the column {column.name} holds images of shape {numbers.shape}, not spectra")
    return numbers.ravel()


def unit_ratio(unit: str, other: str, power: int = 1) -> float | None:
    """How many of `other` to this power make one `unit`. It is None if either is absent, or they do not convert."""
    if unit and other and unit != other:
        from astropy.units import Unit

        with suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
            return float(Unit(unit).to(Unit(other) ** power))
    return None


def _bad(values: Mapping[int, Any], mask: Chosen, declared: Declared, told: bool, survey: str | None) -> Bools:
    """The pixels that one column of flags marks as bad."""
    flags, role = np.ravel(np.ma.filled(values[mask.place], 0)), mask.heading.role
    if flags.dtype.kind not in "biuf":
        raise ValueError(f"the column {mask.name} does not hold numbers: {SAY_COLUMNS}")
    if role == "good" or (role == "mask" and declared.mask_marks_good and not told):
        return np.asarray(~(flags > 0))
    if role == "and_mask":
        return bad_pixels(np.nan_to_num(flags))
    if role == "pixel_flags" and survey_name(survey) == "SDSS":  # they are set if any one exposure had a fault
        return np.zeros(len(flags), bool)
    if not told and flags.dtype != bool and (role == "pixel_flags" or survey_name(survey) == "SDSS"):
        return _bad_in_sdss(np.nan_to_num(flags).astype(np.int64))
    bad = flags.astype(bool)
    if not told and 2 * np.count_nonzero(bad) > len(bad):
        raise ValueError(
            f"{mask.name} is set on most pixels, so it is unclear whether it marks bad ones: name it mask, good or - "
            "in a list of all the columns, as in --columns wavelength,flux,sigma,good"
        )
    return bad


def _bad_in_sdss(flags: NDArray[np.int64]) -> Bools:
    """SDSS's fatal bits, and any low bit that singles pixels out. One that most pixels share is only a caution."""
    present = int(np.bitwise_or.reduce(flags))
    bits = (1 << place for place in range(_FIBRE_BITS) if present >> place & 1)
    return np.asarray(flags & (BAD_PIXEL | sum(bit for bit in bits if np.mean(flags & bit != 0) <= 0.5)) != 0)
