"""What a column holds, going by its name, its unit and its description."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from broker.spectra.noise import ERROR_KINDS
from broker.spectra.readers.fields import FIELD_NAMES, FIELD_OF
from broker.spectra.readers.meaning.remarks import says_air, says_rest_frame, says_set_means_good
from broker.spectra.readers.sheet import Column, bare

IGNORED = "-"
UNCLEAR = "unclear"  # errors, of a kind that the name does not tell
LABEL = "label"  # tells a table's spectra apart, and says no more of them
ARM = "arm"  # tells the parts of one spectrum apart
MASKS = ("mask", "good", "and_mask", "pixel_flags")
PIXEL_ROLES = ("wavelength", "flux", *ERROR_KINDS, UNCLEAR, *MASKS)
# What --columns may say.
ROLES = ("wavelength", "rest_wavelength", "flux", *ERROR_KINDS, "mask", "good", "and_mask", *FIELD_NAMES, ARM, IGNORED)
# PypeIt's two extractions of one source, the better first.
EXTRACTIONS = ("opt", "box")
ARMS = ("b", "r", "z", "blue", "red", "uvb", "vis", "nir")

# The ways to measure light, by the unit that each name implies. A table that has several is read by the first.
_QUANTITIES = {
    "": r"flux(es)?(dens(ity)?)?|flx|spec(trum)?|intensity|sci(ence)?",
    "flam": r"f(lux)?(lam(bda)?|λ)",
    "fnu": r"f(lux)?(nu|\u03bd)",
    "nufnu": r"nufnu|lam(bda)?flam(bda)?",
    "ABmag": r"abmag(nitude)?|m(ag(nitude)?)?ab",
    "STmag": r"stmag|magst",
    # SPEC_SS is the Liverpool Telescope's name for counts without the sky.
    "counts": r"counts?(rate)?|cts|adu|electrons|flux(reduced|raw)|rawflux|(?<![de])ss(?!e)",
    "normalised": r"n(orm(ali[sz]ed)?)?flux|fluxnorm(ali[sz]ed)?",
    "mag": r"mag(nitude)?",
}
_ERRORS = {
    "ivar": r"ivars?|inv(erse)?var(iance)?",
    "variance": r"var(iance)?s?",
    "sigma": r"1?sig(ma)?s?|σ|err(ors?|s)?|unc(ert(aint(y|ies))?)?|std(d?ev)?|noise|rms",
}
# These patterns meet a name in lower case, without its unit, its punctuation or the words below.
_OTHERS = {
    "wavelength": r"(log(10)?)?(wave(len(gth)?)?s?|wav|wl(en)?|wvl|lam(bda)?s?|lbda|λ|spectralaxis|angstroms?)"
    r"|freq(uency)?|wavenumber",
    UNCLEAR: r"weights?|wt|wht|stat",
    "and_mask": r"andmask",
    "pixel_flags": r"pixelflags",
    "mask": r"(pix(el)?|bit|flux|bad(pix(el)?)?)?(mask(ed)?|flags?)|(is)?bad(pix(el)?s?)?"
    r"|bpm|dq|(data)?qual(ity)?(flags?)?",
    "good": r"(is)?(good|valid)(pix(el)?s?)?(mask)?|gpm|ok|use|usable",
    LABEL: r"specid|file(name)?|epoch|visit|night|date|phase|obsid|aperture|slit(id)?",
    ARM: r"arm|band|camera|channel|(sp|ech)?order|segment|grating",
}
_WORD = r"obs(erved|erver)?|rest|frame|air|vac(uum)?|cal(ib(rated)?)?|corr(ected)?|dered(dened)?|helio|bary|total"
_AROUND = re.compile(rf"(?P<before>({_WORD})*)(?P<core>.+?)(?P<after>({_WORD})*)")
_LIKE_ERRORS = re.compile(r"\b(err|noise|sig(ma|\b)|unc(ert|\b)|var(ian|\b))|(err(or)?s?|sigma|var|noise)\b|fluxerr")
_OF_SOMETHING_ELSE = re.compile(
    r"wav|lam|sky|back|bkg|lsf|res|disp|model|fit|cont|vel|signal|redshift|^z|^ra|^dec|snr|sb"
)
_UCDS = {r"em\.(wl|freq)\b(?!.*stat\.)": "wavelength", r"stat\.error;phot\.flux": "sigma", r"phot\.flux": "flux"}
_UNIT_AFTER_NAME = (
    re.compile(r"([^/]+?)\s*[(\[](.*)[)\]]"),
    re.compile(r"(.+?)(?: in |[ _/]+)((?:1e-?\d+ ?)?erg.*)", re.IGNORECASE),
    re.compile(r"(.+?)(?: in |[ _/]+)(a|aa|å|ang|angstroms?|nm|um|microns?|[mun]?jy|hz)", re.IGNORECASE),
)
_NOT_UNITS = re.compile(r"\b(in )?(air|vac(uum)?|obs(erve[dr])?|rest)([- ]?frame)?\b|\)\s*\[|\]\s*\(", re.IGNORECASE)


class Heading(NamedTuple):
    role: str
    unit: str = ""
    quantity: str = ""
    """For flux and its errors, the unit that the name implies, such as fnu."""
    part: str = ""
    """The arm or the extraction that it belongs to."""
    rank: int = 0
    """Of columns with one role, the lowest is read."""
    air: bool | None = None
    at_rest: bool | None = None


@lru_cache(maxsize=4096)
def interpret(column: Column) -> Heading:
    """The meaning of a name such as `Wavelength (nm)`, `loglam` or `OPT_FLAM_IVAR`."""
    name, aside = column.name.strip(), ""
    if parts := next(filter(None, (pattern.fullmatch(name) for pattern in _UNIT_AFTER_NAME)), None):
        name, aside = parts.groups()
    unit = re.sub(r"\(\s*\)", "", _NOT_UNITS.sub(" ", column.unit or aside)).strip(" ,;")
    if bare(name) in FIELD_OF:
        field, rank = FIELD_OF[bare(name)]
        return Heading(field, unit, rank=rank)
    part, core, words = _take_apart(name)
    role, quantity = _role(core)
    if role == IGNORED and _LIKE_ERRORS.search(re.sub(r"[\d_]", " ", name.lower())):
        role = IGNORED if _OF_SOMETHING_ELSE.search(core) else UNCLEAR
    if role in (IGNORED, UNCLEAR):
        role = next((role for pattern, role in _UCDS.items() if re.match(pattern, column.ucd.lower())), role)
    if role == "mask" and (part in EXTRACTIONS or says_set_means_good(f"{aside} {column.description}")):
        role = "good"
    if role == "wavelength" and core.startswith("log"):
        unit = "log10"
    air, at_rest = _frame(f"{words} {aside} {column.unit}".lower(), column)
    if role == "wavelength":
        rank = 8 * bool(at_rest) + 4 * bool(air) + 2 * core.startswith(("log", "freq", "wavenumber")) + bool(words)
    else:
        rank = 2 * list(_QUANTITIES).index(quantity) + bool(words)
    return Heading(role, unit, quantity, part, rank, air, at_rest)


def _take_apart(name: str) -> tuple[str, str, str]:
    """The arm or extraction, the core of the name, and the words around it: `blue_wave_air` is blue, wave and air."""
    words, part = re.findall(r"[^\W_]+", name.lower()), ""
    if len(words) > 1 and words[0] in ("spectrum", "spec") and words[1] != "id":
        del words[0]
    for end in (0, -1):
        if len(words) > 1 and not part and words[end] in (*ARMS, *EXTRACTIONS):
            part = words.pop(end)
    found = _AROUND.fullmatch("".join(words))
    return (part, found["core"], f"{found['before']} {found['after']}".strip()) if found else (part, "", "")


def _role(core: str) -> tuple[str, str]:
    """The role, and the quantity where it is flux or its errors."""
    for quantity, flux in _QUANTITIES.items():
        if re.fullmatch(flux, core):
            return "flux", quantity
        if re.fullmatch(rf"[de]({flux})|({flux})e", core):
            return "sigma", quantity
        for kind, errors in _ERRORS.items():
            if re.fullmatch(rf"(({flux}|fl?)({_WORD})*)?({errors})|({errors})({flux}|fl?)", core):
                return kind, quantity
    if re.fullmatch(r"[de]fl?|err(reduced|raw)", core):
        return "sigma", "counts" if core.startswith("err") else ""
    return next((role for role, pattern in _OTHERS.items() if re.fullmatch(pattern, core)), IGNORED), ""


def _frame(words: str, column: Column) -> tuple[bool | None, bool | None]:
    """Whether wavelengths are in air, and whether they are at rest. None is for a column that does not say."""
    described = f"wavelength {column.description}" if column.description else ""
    # The IVOA's spectrum model, and so ESO, marks air wavelengths with this term.
    in_air = "air" in words or "obs.atmos" in column.ucd
    air = True if in_air else False if "vac" in words else says_air(described)
    return air, True if "rest" in words or says_rest_frame(described) else False if "obs" in words else None


def role_of(name: str) -> str:
    return interpret(Column(name)).role


def names_a_spectrum(names: Iterable[str]) -> bool:
    return {"wavelength", "flux"} <= set(map(role_of, names))


def parse_roles(columns: str) -> list[str]:
    """The roles in a list such as `wavelength,flux,-,variance`."""
    roles = [role.strip().lower() or IGNORED for role in columns.split(",")]
    if unknown := [role for role in roles if role not in ROLES]:
        raise ValueError(f"a column cannot be {unknown[0]!r}: choose from {', '.join(ROLES)}")
    if roles.count("wavelength") + roles.count("rest_wavelength") != 1 or roles.count("flux") != 1:
        raise ValueError("the columns must include one wavelength and one flux")
    return roles
