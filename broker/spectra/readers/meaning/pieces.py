"""Cuts a sheet into pieces: the rows, or the runs of rows, that belong to one source."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from broker.spectra.readers.fields import FIELD_NAMES, field_value
from broker.spectra.readers.meaning import keywords
from broker.spectra.readers.meaning.headings import LABEL
from broker.spectra.readers.meaning.layout import Chosen, Layout, layout_of
from broker.spectra.readers.meaning.pixels import ArmReader
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.sheet import Keywords, Sheet, Values
from broker.spectra.readers.sky import ICRS, frame_of, placed
from broker.spectra.spectrum import MAX_PIXELS
from broker.support.arrays import Ints
from broker.support.errors import Cause, Rejection

ROWS_AT_ONCE = 256
FEW_ROWS = 20  # the spectra of a longer table are named by a quicker digest
MAX_PIXEL_ROWS = 10_000_000
# A column with a new value every few rows numbers the pixels, and not the spectra.
FEWEST_PIXELS = 10
# Arms overlap by less than this share of the shorter one. Two spectra of one instrument overlap by more.
MOST_OVERLAP = 0.5
_TELL_SPECTRA_APART = ("spectrum_id", "object_id", "exposure_id", "fiber", "observed_at", "survey", "ra", "dec", LABEL)
_SAY_SOURCES = (
    "if it holds several spectra, save each on its own, or name the column that tells them apart, "
    "as in --columns object_id,wavelength,flux"
)

Span = tuple[float, float]


class SourceSheet:
    """A sheet that holds spectra, with all that its headers say."""

    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.sheet, self.layout, self._options = sheet, layout_of(sheet.columns, options.columns), options
        self.count = sheet.length if self.layout.spectrum_per_row else 1
        """How many pieces it has, as far as can be told without reading it."""
        said = Keywords(sheet.own_header, sheet.header)
        survey, frame = keywords.survey_of(said), frame_of(said)
        self.file_fields = keywords.fields_of(sheet.header, survey, frame)
        self.own_fields = keywords.fields_of(sheet.own_header, survey, frame)
        self.label = Keywords(sheet.own_header).text(*keywords.LABELS)
        """What tells it from the others of its file, if it has no identifier."""
        ra = (sheet.columns[each.place] for each in self.layout.details if each.heading.role == "ra")
        self._frame = frame_of(said, next(ra, None))

    @property
    def has_a_row_per_arm(self) -> bool:
        """Whether a column names the arms, and the first rows share their objects."""
        names = [place for place, _, heading in self.layout.details if heading.role == "object_id"][:1]
        if not (names and self.layout.spectrum_per_row and self.layout.names_arms):
            return False
        [objects] = self.sheet.read([], names, slice(ROWS_AT_ONCE)).values()
        return len(set(map(str, objects))) < len(objects)

    @cached_property
    def readers(self) -> list[ArmReader]:
        declared = keywords.declared(self.sheet.own_header, self.sheet.header, many_spectra=self.count > 1)
        return [ArmReader(arm, declared, self._options, in_bulk=self.count > FEW_ROWS) for arm in self.layout.arms]

    def fields(
        self, details: list[Chosen], values: Mapping[int, Values], rows: Any, count: int
    ) -> list[dict[str, Any]]:
        """What the columns say of the spectrum in each of these rows. A value that makes no sense is passed over."""
        found: list[dict[str, Any]] = [{} for _ in range(count)]
        for place, name, (role, unit, *_) in reversed([each for each in details if each.heading.role in FIELD_NAMES]):
            cells = np.asanyarray(values[place])[rows]
            if cells.dtype == bool and name == "ZWARN":  # MultimodalUniverse's is true where there is no warning
                cells = ~cells
            for fields, written in zip(found, cells if cells.dtype.kind == "M" else cells.tolist(), strict=True):
                try:
                    if (value := field_value(role, written, unit)) is not None:
                        fields[role] = value
                except ValueError:
                    continue
        return found if self._frame == ICRS else [placed(fields, self._frame) for fields in found]


class Piece(NamedTuple):
    source: SourceSheet
    values: Mapping[int, Any]
    """Its pixels, by the place of their column."""
    fields: dict[str, Any]
    """What its own columns say of it."""
    row: int
    problem: str = ""
    """Why it cannot be one spectrum."""


def pieces(source: SourceSheet, rows: range) -> Iterator[Piece]:
    """All of a sheet that has a pixel in each row, or these rows of one that has a spectrum in each."""
    if not source.layout.spectrum_per_row:
        yield from _runs(source)
        return
    details, places = source.layout.details, source.layout.pixel_places
    for start in rows[::ROWS_AT_ONCE]:
        block = range(start, min(start + ROWS_AT_ONCE, rows.stop))
        values = source.sheet.read(places, [each.place for each in details], slice(block.start, block.stop))
        described = source.fields(details, values, slice(None), len(block))
        pixels = map(dict, zip(*(zip(repeat(place), values[place]) for place in places), strict=True))
        yield from map(Piece, repeat(source), pixels, described, block)


def _runs(source: SourceSheet) -> Iterator[Piece]:
    """The spectra of a table with a pixel in each row. Several are told apart by the columns that name them."""
    sheet, layout = source.sheet, source.layout
    limit = MAX_PIXEL_ROWS if layout.details else MAX_PIXELS
    if sheet.length > limit:
        raise Rejection(Cause.TOO_LARGE, f"{sheet.length:,} rows is over the limit of {limit:,} pixels")
    numeric = layout.pixel_places + [place for place, _, heading in layout.details if heading.role == "redshift"]
    values = dict(sheet.read(numeric, [place for place, *_ in layout.details if place not in numeric], slice(None)))
    details, groups = [], np.zeros(sheet.length, int)
    for each in layout.details:
        values[each.place], codes = _categories(values[each.place])
        if each.heading.role == "redshift" or codes.max() * FEWEST_PIXELS < sheet.length:
            details.append(each)
            if each.heading.role in _TELL_SPECTRA_APART:
                groups = np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)[1]
    order = np.argsort(groups, kind="stable")
    for rows in sorted(np.split(order, np.flatnonzero(np.diff(groups[order])) + 1), key=lambda rows: rows[0]):
        pixels = {place: np.asanyarray(values[place])[rows] for place in layout.pixel_places}
        mixture = _mixed_redshifts(layout, values, rows) or _repeated_wavelengths(layout, pixels, rows)
        problem = mixture and f"{mixture}: {_SAY_SOURCES}"
        yield Piece(source, pixels, source.fields(details, values, rows[:1], 1)[0], rows[0], problem)


def _categories(values: Values) -> tuple[Values, Ints]:
    """A column with each blank filled from above, as in a table that names a source once, and a code for each value."""
    values = np.asanyarray(values)
    cells = np.ma.getdata(values)
    cells = cells.astype(str) if cells.dtype == object else cells
    blank = np.ma.getmaskarray(values) | (
        np.strings.str_len(cells) == 0 if cells.dtype.kind in "SUT" else cells != cells
    )
    if blank.all():
        return values, np.zeros(len(cells), int)
    cells = cells[np.maximum.accumulate(np.where(blank, np.argmin(blank), np.arange(len(cells))))]
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))  # sorting only these is much quicker
    return cells, np.repeat(np.unique(cells[starts], return_inverse=True)[1], np.diff(starts, append=len(cells)))


def _mixed_redshifts(layout: Layout, values: Mapping[int, Any], rows: Ints) -> str:
    redshifts = next((values[place][rows] for place, _, heading in layout.details if heading.role == "redshift"), None)
    count = 1 if redshifts is None else _categories(redshifts)[1].max() + 1
    return f"the table has {count:,} redshifts" if count > 1 else ""


def _repeated_wavelengths(layout: Layout, pixels: Mapping[int, Any], rows: Ints) -> str:
    """Rows that cover the same wavelengths twice, with other fluxes, are more than one spectrum."""
    arm = layout.arms[0]
    wavelength, flux = (np.ma.getdata(pixels[each.place]) for each in (arm.wavelength, arm.flux))
    if layout.names_arms or wavelength.dtype.kind not in "iuf":
        return ""
    real = np.flatnonzero(wavelength > 0)
    steps = np.sign(np.diff(wavelength[real].astype(float)))
    turns = np.flatnonzero(steps == (-1 if steps.sum() >= 0 else 1)) + 1
    if not 0 < len(turns) * FEWEST_PIXELS < len(real):  # in order, or in no order at all
        return ""
    for one, other in pairwise(run for run in np.split(real, turns) if len(run) > FEWEST_PIXELS):
        spans = [(wavelength[run].min(), wavelength[run].max()) for run in (one, other)]
        if overlap(*spans) > MOST_OVERLAP and not np.isin(flux[other], flux[one]).mean() > MOST_OVERLAP:
            return f"the wavelengths start again at row {rows[other[0]] + 1:,} of the table"
    return ""


def overlap(one: Span, other: Span) -> float:
    """The share of the shorter span that lies in the other."""
    shorter = min(one[1] - one[0], other[1] - other[0])
    return (min(one[1], other[1]) - max(one[0], other[0])) / shorter if shorter > 0 else 1
