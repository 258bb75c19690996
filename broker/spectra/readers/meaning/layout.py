"""Which of a sheet's columns are read, and as what."""

from dataclasses import dataclass
from typing import NamedTuple

from broker.spectra.noise import ERROR_KINDS
from broker.spectra.readers.fields import FIELD_NAMES
from broker.spectra.readers.meaning.headings import (
    ARM,
    EXTRACTIONS,
    IGNORED,
    LABEL,
    MASKS,
    PIXEL_ROLES,
    UNCLEAR,
    Heading,
    interpret,
    parse_roles,
)
from broker.spectra.readers.sheet import UNNAMED, Column

SAY_COLUMNS = "say what each column holds, as in --columns wavelength,flux,sigma (- skips one)"
_USUAL_ORDER = ("wavelength", "flux", UNCLEAR)
_NAMES_SHOWN = 12


class NoSpectrum(ValueError):
    """A sheet has no wavelength and flux. Another sheet of the file may."""


class Chosen(NamedTuple):
    place: int
    name: str
    heading: Heading


class Arm(NamedTuple):
    """The columns of one run of pixels."""

    wavelength: Chosen
    flux: Chosen
    errors: Chosen | None
    masks: list[Chosen]


@dataclass(frozen=True)
class Layout:
    arms: list[Arm]
    details: list[Chosen]
    """The columns that describe a spectrum and not a pixel, in order of preference."""
    spectrum_per_row: bool

    @property
    def pixel_places(self) -> list[int]:
        chosen = (each for arm in self.arms for each in (arm.wavelength, arm.flux, arm.errors, *arm.masks))
        return [each.place for each in chosen if each]

    @property
    def names_arms(self) -> bool:
        return any(each.heading.role == ARM for each in self.details)


def layout_of(columns: list[Column], told: str | None) -> Layout:
    """The layout that the columns' names imply, or the one that --columns gives."""
    headings = _as_told(columns, parse_roles(told)) if told else _as_named(columns)
    every = [Chosen(place, columns[place].name, heading) for place, heading in enumerate(headings)]
    per_row = any(each.heading.role == "flux" and columns[each.place].holds_arrays for each in every)
    parts: dict[str, list[Chosen]] = {}
    for each in every:
        if each.heading.role in PIXEL_ROLES and columns[each.place].holds_arrays == per_row:
            parts.setdefault(each.heading.part, []).append(each)
    whole = [part for part, own in parts.items() if {"wavelength", "flux"} <= {each.heading.role for each in own}]
    if not whole:
        names = ", ".join(column.name or "(no name)" for column in columns[:_NAMES_SHOWN])
        raise NoSpectrum(f"no wavelength and flux of one length among {names}: {SAY_COLUMNS}")
    # A joined spectrum or the best extraction stands alone. Arms are all read.
    read = next(([part] for part in ("", *EXTRACTIONS) if part in whole), whole)
    single = (each for each in every if not columns[each.place].holds_arrays)
    details = (each for each in single if each.heading.role in (*FIELD_NAMES, LABEL, ARM))
    arms = [_arm(parts[part]) for part in read]
    return Layout(arms, sorted(details, key=lambda each: each.heading.rank), per_row)


def _as_named(columns: list[Column]) -> list[Heading]:
    """Columns without names are taken in the usual order: wavelength, flux, errors."""
    headings = list(map(interpret, columns))
    if any(column.name == "wave_grid_mid" for column in columns):  # PypeIt's coadd, whose mask marks good pixels
        headings = [heading._replace(role="good") if heading.role == "mask" else heading for heading in headings]
    for place, role in enumerate(_USUAL_ORDER[: len(columns)]):
        if columns[place].name == UNNAMED and role not in (heading.role for heading in headings):
            headings[place] = headings[place]._replace(role=role)
    return headings


def _as_told(columns: list[Column], roles: list[str]) -> list[Heading]:
    """The user's roles, with the units and the frame that the file gives."""
    if len(roles) > len(columns):
        raise NoSpectrum(f"--columns names {len(roles)} columns, but the table has {len(columns)}")
    headings = []
    for role, named in zip(roles, map(interpret, columns), strict=False):
        heading = named._replace(role=role, part="", rank=0, quantity=named.quantity if role == "flux" else "")
        headings.append(heading._replace(role="wavelength", at_rest=True) if role == "rest_wavelength" else heading)
    # Past the end of the list, columns that describe the spectrum still count.
    rest = map(interpret, columns[len(roles) :])
    return headings + [
        each if each.role in FIELD_NAMES and each.role not in roles else Heading(IGNORED) for each in rest
    ]


def _arm(columns: list[Chosen]) -> Arm:
    def having(*roles: str) -> list[Chosen]:
        return [each for each in columns if each.heading.role in roles]

    flux = _best(having("flux"))
    # Errors go with the flux that they are named after. If it is the only one, they may be named after anything.
    quantities = [flux.heading.quantity, ""]
    if len(having("flux")) == 1:
        quantities += [each.heading.quantity for each in columns]
    kinds = (*reversed(ERROR_KINDS), UNCLEAR)
    rivals = (
        [each for each in having(kind) if each.heading.quantity == wanted] for wanted in quantities for kind in kinds
    )
    errors = next((_best(found, flux.heading.rank) for found in rivals if found), None)
    return Arm(_best(having("wavelength")), flux, errors, having(*MASKS))


def _best(rivals: list[Chosen], rank: int = 0) -> Chosen:
    """The column nearest to this rank, which must be the only one."""
    nearest = min(abs(each.heading.rank - rank) for each in rivals)
    best = [each for each in rivals if abs(each.heading.rank - rank) == nearest]
    if len(best) > 1:
        role, names = best[0].heading.role.replace(UNCLEAR, "errors"), ", ".join(each.name for each in best)
        raise ValueError(f"{len(best)} columns could be the {role} ({names}): {SAY_COLUMNS}")
    return best[0]
