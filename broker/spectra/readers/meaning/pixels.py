"""From the columns of one arm to its pixels, in the units and the frame that a Spectrum has."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from broker.spectra.instruments import survey_name
from broker.spectra.noise import ERROR_POWERS, recognise_errors
from broker.spectra.readers.meaning.headings import UNCLEAR
from broker.spectra.readers.meaning.keywords import Declared
from broker.spectra.readers.meaning.layout import SAY_COLUMNS, Arm, Chosen
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.sdss import BAD_PIXEL, bad_pixels
from broker.spectra.spectrum import MAX_PIXELS, Spectrum
from broker.spectra.units import flux_power, is_calibrated, is_magnitude
from broker.support.arrays import Bools, Floats
from broker.support.errors import Cause, Rejection

_FIBRE_BITS = 16  # SDSS's lower mask bits describe the fibre, and its higher ones the pixel


class RestFrameSpectrum(Spectrum):
    """A spectrum whose file gives rest wavelengths. It waits for its redshift, which a catalogue may supply."""

    def allowing_for_smoothing(self) -> Self:
        """Its lines are not yet where its redshift puts them."""
        return self

    def observed(self, redshift: float) -> Spectrum:
        return Spectrum(**dict(self) | {"wavelength": self.wavelength * (1 + redshift), "redshift": redshift})


def read_arm(
    arm: Arm, values: Mapping[int, Any], declared: Declared, options: ReadOptions, fields: dict[str, Any]
) -> Spectrum:
    """The options outrank a column's heading, and a heading outranks the file's keywords."""
    wavelength, flux = _floats(values, arm.wavelength), _floats(values, arm.flux)
    if len(flux) > MAX_PIXELS:
        raise Rejection(Cause.TOO_LARGE, f"{len(flux):,} rows is over the limit of {MAX_PIXELS:,} pixels")
    scale, unit = arm.wavelength.heading, flux_unit(arm, declared, options)
    if options.flux_unit or declared.calibrated is None:
        calibrated = is_calibrated(unit) if flux_power(unit) is not None else declared.usually_calibrated
    else:
        calibrated = declared.calibrated
    masks = [_bad(values, mask, declared, bool(options.columns), fields.get("survey")) for mask in arm.masks]
    at_rest = declared.at_rest if scale.at_rest is None else scale.at_rest
    return (RestFrameSpectrum if at_rest else Spectrum).from_arrays(
        wavelength,
        flux,
        mask=np.logical_or.reduce(masks) if masks else None,
        wavelength_unit=options.wavelength_unit or scale.unit or declared.wavelength_unit,
        flux_unit=unit,
        air=options.air or bool(declared.air if scale.air is None else scale.air),
        flux_calibrated=calibrated,
        **_errors(arm, values, wavelength, flux),
        **fields,
    )


def flux_unit(arm: Arm, declared: Declared, options: ReadOptions) -> str:
    """A unit that is only a factor, such as 1e-17, gives way to one that says what is measured."""
    heading = arm.flux.heading
    units = [heading.unit, heading.quantity, declared.flux_unit]
    if "mag" in units[:2]:  # this does not say which magnitudes, but another of the three may
        units = [*filter(is_magnitude, units), "mag"]
    return options.flux_unit or next((unit for unit in units if flux_power(unit) is not None), heading.unit)


def _floats(values: Mapping[int, Any], column: Chosen) -> Floats:
    found = values[column.place]
    try:
        numbers = np.ma.filled(found.astype(float), np.nan) if hasattr(found, "mask") else np.asarray(found, float)
    except (TypeError, ValueError):
        raise ValueError(f"the column {column.name} does not hold numbers") from None
    if numbers.size != max(numbers.shape, default=1):
        raise ValueError(f"the column {column.name} holds images of shape {numbers.shape}, not spectra")
    return np.asarray(numbers.ravel())


def _errors(arm: Arm, values: Mapping[int, Any], wavelength: Floats, flux: Floats) -> dict[str, Any]:
    """The errors under the name of their kind, or nothing if there are none."""
    if arm.errors is None:
        return {}
    errors, kind, unit = _floats(values, arm.errors), arm.errors.heading.role, arm.errors.heading.unit
    if kind != "ivar" and not (np.abs(errors) > 0).any():  # a placeholder for unknown errors
        return {}
    if kind == UNCLEAR:
        if not (recognised := recognise_errors(wavelength, flux, errors)):
            which = f"column {arm.errors.place + 1}"
            raise ValueError(f"it is unclear whether {which} is sigma, variance, ivar or none of them: {SAY_COLUMNS}")
        return {recognised: errors}
    if unit == "%":
        return {"sigma": errors * np.abs(flux) / 100}
    power = next(power for each, power in ERROR_POWERS.items() if each == kind)
    ratio = unit_ratio(unit, arm.flux.heading.unit, power)
    return {kind: errors * ratio if ratio else errors}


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
    if not told and flags.dtype != bool and (role == "pixel_flags" or survey_name(survey) == "SDSS"):
        return _bad_in_sdss(np.nan_to_num(flags).astype(np.int64))
    bad = np.asarray(flags != 0)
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
