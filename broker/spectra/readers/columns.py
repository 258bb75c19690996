"""What a table's column holds, going by its name."""

import re
from typing import NamedTuple

from broker.spectra.noise import ERROR_KINDS

IGNORED = "-"
UNCLEAR = "unclear"  # errors of some kind
ROLES = ("wavelength", "flux", *ERROR_KINDS, "mask", "and_mask", "redshift", IGNORED)

_FLUX = r"(flux(density)?|f|fl|fnu|flam(bda)?|spec(trum)?|intensity|counts)"
# Matched against the name in lower case, without its unit, spaces or punctuation.
_PATTERNS = {
    "wavelength": r"(log(10)?)?(obs(erved)?|vac(uum)?|air)?"
    r"(wave(length)?s?|wav|wl|wvl|lam(bda)?|λ|spectralaxis|freq(uency)?)(obs(erved)?|vac(uum)?|air)?",
    "flux": rf"(obs(erved)?)?(?!fl?$){_FLUX}(obs(erved)?)?",
    "ivar": rf"{_FLUX}?(ivar|inv(erse)?var(iance)?)(flux)?",
    "variance": rf"{_FLUX}?var(iance)?(flux)?",
    "sigma": rf"{_FLUX}?(1?sig(ma)?|σ|err(ors?)?|unc(ert(ainty)?)?|std(dev)?|noise|rms){_FLUX}?|[de]{_FLUX}|fluxe",
    UNCLEAR: r"weights?|wt|wht|stat",
    "and_mask": r"andmask",
    "mask": r"mask|bad(pix(el)?)?",
    "redshift": r"z|redshift",
}
_BRACKETED = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")
_SUFFIXED = re.compile(r"(.+)[ _/]+(a|aa|å|ang|angstroms?|nm|um|microns?|[mun]?jy)", re.IGNORECASE)
_MEDIUM = re.compile(r"\b(in )?(air|vac(uum)?|obs(erved)?)\b", re.IGNORECASE)


class Heading(NamedTuple):
    role: str
    unit: str = ""
    air: bool = False


def interpret(name: str, unit: str = "") -> Heading:
    """The meaning of a name such as `Wavelength (nm)`, `loglam` or `flux_err`."""
    if parts := _BRACKETED.fullmatch(name.strip()) or _SUFFIXED.fullmatch(name.strip()):
        name, unit = parts[1], unit or parts[2]
    bare = re.sub(r"[\W_]", "", name.lower())
    role = next((role for role, pattern in _PATTERNS.items() if re.fullmatch(pattern, bare)), IGNORED)
    air = "air" in bare or bool(re.search(r"\bair\b", unit.lower()))
    unit = _MEDIUM.sub("", unit).strip(" ,;")
    if role == "wavelength" and bare.startswith("log"):
        unit = "log10"
    return Heading(role, unit or ("Jy" if bare == "fnu" else ""), air)


def parse_roles(columns: str) -> list[str]:
    """The roles in a list such as `wavelength,flux,-,variance`."""
    roles = [role.strip().lower() or IGNORED for role in columns.split(",")]
    if unknown := [role for role in roles if role not in ROLES]:
        raise ValueError(f"a column cannot be {unknown[0]!r}: choose from {', '.join(ROLES)}")
    if roles.count("wavelength") != 1 or roles.count("flux") != 1:
        raise ValueError("the columns must include one wavelength and one flux")
    return roles
