"""From the units that people have to vacuum Å and flux per unit wavelength."""

import re

import numpy as np

from broker.support.arrays import Floats

# Spellings that astropy does not know or, like A, takes for something else.
_SPELLINGS = (
    (r"a|aa|å|ang|[aå]ngstr[oö]e?ms?", 1),
    (r"nm|nanomet(er|re)s?", 10),
    (r"[uµμ]m|microns?|micromet(er|re)s?", 10_000),
)
_LOGARITHMIC = r"log(10)?|loglam|(dex|log(10)?)\((a|aa|å|angstrom)\)"
# The power of the wavelength that turns each family of flux into energy per unit wavelength. The first match counts.
_FLUX_POWERS = (
    (r"(jy|jansky|maggy|maggies?|mgy)\b|f_?nu|hz\b", -2),
    (r"\bph(otons?|otlam)?\b", -1),
    (r"erg|\bw\b|f_?lam|\b(ct|counts?|adu|electrons?)\b", 0),
)
_REFERENCE_WAVELENGTH = 5500  # where a converted flux keeps its value
_SHORTEST_IN_AIR = 2000  # air absorbs what is shorter, so such wavelengths are always quoted in vacuum


def to_angstrom(values: Floats, unit: str) -> Floats:
    """Wavelengths in Å, from wavelengths, frequencies or energies in `unit`, or from `log10` of Å."""
    spelling = unit.strip().lower()
    for pattern, factor in _SPELLINGS:
        if re.fullmatch(pattern, spelling):
            return values * factor
    with np.errstate(over="ignore", divide="ignore"):
        if re.fullmatch(_LOGARITHMIC, spelling):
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


def flux_power(unit: str) -> int | None:
    """The power of the wavelength that makes flux in `unit` a density per wavelength, or None for an unknown unit."""
    spelling = unit.lower()
    if re.search(r"\b(ab|st)?mag(s|nitudes?)?\b", spelling):
        raise ValueError(f"flux in {unit!r} is a magnitude: convert it to a flux density")
    return next((power for pattern, power in _FLUX_POWERS if re.search(pattern, spelling)), None)


def flux_factor(wavelength: Floats, unit: str) -> Floats:
    """What multiplies each pixel to give flux per unit wavelength, on a scale of its own."""
    return np.where(wavelength > 0, wavelength / _REFERENCE_WAVELENGTH, 1) ** (flux_power(unit) or 0)
