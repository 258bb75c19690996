"""From the units that people have to vacuum Å and flux per unit wavelength."""

import re
from functools import lru_cache

import numpy as np

from broker.support.arrays import Floats

# Spellings that astropy does not know or, like A, takes for something else.
_SPELLINGS = (
    (r"a|aa|å|ang|[aå]ngstr[oö]e?ms?", 1),
    (r"nm|nanomet(er|re)s?", 10),
    (r"[uµμ]m|microns?|micromet(er|re)s?", 10_000),
)
_LOGARITHMIC = r"log(10)?|loglam|(dex|log(10)?)\((a|aa|å|angs?|angstroms?)\)"
# These patterns meet a unit of flux in lower case.
_AB_MAGNITUDES = r"\b(ab[ _]?mag\w*|mag\w*[ _(]*ab|ab)\b"
_ST_MAGNITUDES = r"\b(st[ _]?mag\w*|mag\w*[ _(]*st)\b"
_TIMES_FREQUENCY = r"nu[ _*]?f[ _]?nu|lam(bda)?[ _*]?f[ _]?lam"
_PER_FREQUENCY = r"(jy|janskys?|maggy|maggies?|mgy)\b|f_?nu|hz(\b|-)|\b[km]?ev\b"
_PHOTONS = r"\bph(otons?|ot|otlam)?\b"
_ENERGY = r"(?<![a-z])(ergs?|[mµunpc]?w|watts?)(?![a-z])|f_?lam"
_PER_AREA = r"c?m[\^*({ ]*[-−]?[2²]"
_PER_WAVELENGTH = r"(?<![a-z])(a|aa|å|[aå]ng\w*|nm|[uµμ]m|microns?)(?![a-z])|lam|m[\^*({ ]*-?3"
_UNCALIBRATED = r"(?<![a-z\d.])(cts?|counts?|adus?|dn|electrons?|e-(?!\d)|e/s|uncalibrated|normali[sz]ed)(?![a-z])"
_REFERENCE_WAVELENGTH = 5500  # where a converted flux keeps its value
_NO_MAGNITUDE = 90
FLUX_SHARE_PER_MAGNITUDE = 0.4 * np.log(10)
_SHORTEST_IN_AIR = 2000  # air absorbs what is shorter, so such wavelengths are always quoted in vacuum


@lru_cache(maxsize=256)
def _angstroms_in(unit: str) -> int | None:
    return next((factor for pattern, factor in _SPELLINGS if re.fullmatch(pattern, unit.strip().lower())), None)


def to_angstrom(values: Floats, unit: str) -> Floats:
    """Wavelengths in Å, from wavelengths, frequencies or energies in `unit`, or from `log10` of Å."""
    if factor := _angstroms_in(unit):
        return values * factor if factor != 1 else values
    with np.errstate(over="ignore", divide="ignore"):
        if re.fullmatch(_LOGARITHMIC, unit.strip().lower()):
            return np.where(values == 0, 0, 10**values)  # zero is padding
        from astropy import units

        try:
            return np.asarray(units.Unit(unit).to(units.AA, values, units.spectral()))
        except (ValueError, TypeError):
            raise ValueError(f"{unit!r} is not a unit of wavelength, such as Angstrom, nm, um or log10") from None


def air_to_vacuum(air: Floats) -> Floats:
    """Invert the refractive index of Morton (2000, ApJS 130, 403), which is a function of the vacuum wavelength."""
    vacuum = air
    for _ in range(2):
        wavenumber_squared = (1e4 / np.maximum(vacuum, _SHORTEST_IN_AIR)) ** 2
        excess = 8.34254e-5 + 2.406147e-2 / (130 - wavenumber_squared) + 1.5998e-4 / (38.9 - wavenumber_squared)
        vacuum = air * (1 + excess * (air >= _SHORTEST_IN_AIR))
    return vacuum


def is_wavelength_unit(unit: str) -> bool:
    try:
        return bool(unit) and to_angstrom(np.ones(1), unit) is not None
    except ValueError:
        return False


@lru_cache(maxsize=256)
def flux_power(unit: str) -> int | None:
    """The power of the wavelength that makes flux in `unit` a density per wavelength, or None for an unknown unit."""

    def has(pattern: str) -> bool:
        return bool(re.search(pattern, unit.lower()))

    if is_magnitude(unit):
        return -2 if has(_AB_MAGNITUDES) else 0
    if has(r"\b(mag(s|nitudes?)?|vegamag|dex|log(10)?)\b"):
        raise ValueError(
            f"flux in {unit!r} is a logarithm on an unknown scale: give --flux-unit ABmag or STmag if it is one of "
            "these, or else convert it to a flux density"
        )
    if has(_TIMES_FREQUENCY):
        return -1
    if has(_PER_FREQUENCY):
        return -3 if has(_PHOTONS) else -2
    if has(_ENERGY) and has(_PER_AREA) and not has(_PER_WAVELENGTH):
        raise ValueError(
            f"flux in {unit!r} is not per wavelength or per frequency: give --flux-unit flam, fnu or nufnu"
        )
    return -1 if has(_PHOTONS) else 0 if has(_ENERGY) or has(_UNCALIBRATED) else None


@lru_cache(maxsize=256)
def is_magnitude(unit: str) -> bool:
    return bool(re.search(f"{_AB_MAGNITUDES}|{_ST_MAGNITUDES}", unit.lower()))


@lru_cache(maxsize=256)
def is_calibrated(unit: str) -> bool:
    """False for a detector's counts and for a normalised flux, whose continuum is not the object's."""
    return not re.search(_UNCALIBRATED, unit.lower()) or bool(re.search(f"{_ENERGY}|{_PER_FREQUENCY}", unit.lower()))


def from_magnitudes(magnitudes: Floats) -> Floats:
    """Flux, with 1 at magnitude 20. Placeholders such as 99 and -99 become NaN."""
    return np.asarray(10 ** (-0.4 * (np.where(np.abs(magnitudes) < _NO_MAGNITUDE, magnitudes, np.nan) - 20)))


def flux_factor(wavelength: Floats, unit: str) -> Floats | None:
    """What multiplies each pixel to give flux per unit wavelength, on any scale. None if it is that already."""
    power = flux_power(unit)
    return np.where(wavelength > 0, wavelength / _REFERENCE_WAVELENGTH, 1) ** power if power else None
