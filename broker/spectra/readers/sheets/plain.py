"""A spectrum in plain text: finds the block of numbers, and what the lines above it say of each column."""

import re

from broker.spectra.readers.fits import Contents
from broker.spectra.readers.meaning.headings import IGNORED, PIXEL_ROLES, names_a_spectrum, role_of
from broker.spectra.readers.meaning.layout import SAY_COLUMNS
from broker.spectra.readers.numbers import is_missing, is_number
from broker.spectra.readers.sheet import UNNAMED, Column, Sheet
from broker.spectra.readers.sheets import text
from broker.spectra.readers.sheets.block import Block
from broker.spectra.readers.sheets.text import SEPARATORS, TextLine
from broker.spectra.units import is_wavelength_unit
from broker.support.errors import Cause, Rejection

_SAMPLED_ROWS = 5
_PROSE = set("a and at by for from in of the is are vs then against versus with".split())  # noqa: SIM905
_LIKE_A_NAME = re.compile(r"wav|wel|lam|flu|flx|err|sig|unc|var|sky|mag|freq|^d?[xy]$", re.IGNORECASE)
_NUMBERED = re.compile(r"\W*(?:col(?:umn)?\W*)?(\d{1,2})(?:\s*[:.=)\]-]\s*|\s+)([^\W\d].*)", re.IGNORECASE)


def plain_sheet(data: Contents, *, told: bool) -> Sheet:
    """`told` says that the user has named the columns, so that a heading need not be understood."""
    lines = text.split_lines(data)
    body = [at for at, line in enumerate(lines) if line[:1].isdigit() or _has_cells(line)]
    rows, separator = _find_numbers(lines, body)
    if sum(map(len, lines[: rows[0]])) > text.MAX_OPENING:
        raise Rejection(Cause.TOO_LARGE, f"text above its rows is over the limit of {text.MAX_OPENING:,} characters")
    block = Block([lines[at] for at in rows], rows, separator)
    above = text.numbered(lines[: rows[0]])
    columns, heading = _columns(above, separator, block.filled, block.width, told)
    below = (line for line in lines[rows[-1] + 1 :][: text.MOST_REMARKS] if text.is_comment(line))
    header = text.header_of([*(line.text for line in above if line is not heading), *below])
    return Sheet(columns, len(rows), block.read, header)


def _has_cells(line: str) -> bool:
    return bool(line.strip(text.BLANKS)) and not text.is_comment(line)


def _find_numbers(lines: list[str], body: list[int]) -> tuple[list[int], str]:
    """The lines of the block of numbers, by their places, and their separator."""

    def cells(at: int, separator: str) -> list[str]:
        return TextLine(at, text.without_remark(lines[at])).cells(separator)

    def tidiness(choice: tuple[int, str]) -> tuple[bool, int]:
        numeric = [is_number(cell) for cell in cells(*choice) if cell]
        return sum(numeric) >= 2, 2 * sum(numeric) - len(numeric)

    sample = body[len(body) // 2 :: 1 + len(body) // (2 * _SAMPLED_ROWS)]
    choices = ((at, each) for each in SEPARATORS for at in sample if each in lines[at] or each == " ")
    best = max(choices, key=tidiness, default=None)
    if best is None or not tidiness(best)[0]:
        raise ValueError("neither FITS, Parquet nor a table with two columns of numbers")
    numeric, separator = list(map(is_number, cells(*best))), best[1]

    def is_row(at: int) -> bool:
        found = [cell for cell, expected in zip(cells(at, separator), numeric, strict=False) if expected]
        return any(map(is_number, found)) and all(is_number(cell) or is_missing(cell) for cell in found)

    def resembles_row(at: int) -> bool:
        """Such a line is a mistyped row, which must be named, and not passed over as a title or a footer."""
        splits = (cells(at, other) for other in SEPARATORS)
        return any(len(found) == len(numeric) and 2 * sum(map(is_number, found)) >= sum(numeric) for found in splits)

    first = next(place for place, at in enumerate(body) if is_row(at) and len(cells(at, separator)) > 1)
    last = next(place for place in range(len(body), 0, -1) if is_row(body[place - 1]))
    while first and resembles_row(body[first - 1]):
        first -= 1
    while last < len(body) and resembles_row(body[last]):
        last += 1
    rows = body[first:last]
    return rows, " " if separator == "\t" and not all("\t" in lines[at] for at in rows) else separator


def _columns(
    above: list[TextLine], separator: str, filled: int, width: int, told: bool
) -> tuple[list[Column], TextLine | None]:
    """The `filled` columns, and the line that names them. Rows may have empty cells after those, up to `width`."""
    misfit = None
    for line, own_separator, names in text.headings(reversed(above)):
        if own_separator == " ":
            names = _rejoined(names, filled)
        in_words = text.is_comment(line.text) and bool(_PROSE.intersection(names[:-1]))
        if in_words or not names_a_spectrum(names):
            continue
        if len(names) >= filled and not any(names[width:]):
            units = _units_below(line, above, own_separator, names[:filled])
            return [Column(name or IGNORED, unit) for name, unit in zip(names, units, strict=False)], line
        if text.is_comment(line.text) and len(names) < filled and role_of(names[0]) == "wavelength":
            return [*map(Column, names), *[Column(UNNAMED)] * (filled - len(names))], line
        misfit = misfit or line
    if numbered := _numbered(above, filled):
        return numbered, None
    last = next((line for line in reversed(above) if any(map(str.isalpha, line.text))), None)  # not a rule
    if last and (names := _unknown_names(last, separator, filled)):
        return list(map(Column, names)), last
    if misfit and not told:
        raise ValueError(f"line {misfit.number} ({misfit.text[:80]!r}) does not name {filled} columns: {SAY_COLUMNS}")
    return [Column(UNNAMED)] * filled, None


def _rejoined(words: list[str], wanted: int) -> list[str]:
    """Where there are too many words, those that make one name are put together, as in Flux Error."""
    names = list(words)
    for at in range(len(names) - 1, 0, -1):
        if len(names) > wanted and role_of(joined := f"{names[at - 1]} {names[at]}") in PIXEL_ROLES:
            names[at - 1 : at + 1] = [joined]
    return names


def _units_below(heading: TextLine, above: list[TextLine], separator: str, names: list[str]) -> list[str]:
    """The units in a line under the heading, as opposed to a rule or a remark."""
    wavelength, flux = map(list(map(role_of, names)).index, ("wavelength", "flux"))
    for line in above:
        if line.number > heading.number:
            units = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in line.names(separator)]
            units = ["" if is_missing(unit) else unit for unit in units]
            fits = len(units) >= len(names) and not any(units[len(names) :])
            if fits and (is_wavelength_unit(units[wavelength]) or (not units[wavelength] and units[flux])):
                return units[: len(names)]
    return [""] * len(names)


def _numbered(above: list[TextLine], width: int) -> list[Column]:
    """Columns that are described one to a line, as in `# Column 1: wavelength (nm)`."""
    columns = [Column(IGNORED)] * width
    for found in filter(None, (_NUMBERED.fullmatch(line.text) for line in above)):
        if 1 <= int(found[1]) <= width:
            words = TextLine(0, found[2].replace(",", " ")).cells(" ")
            openings = (" ".join(words[:count]) for count in range(len(words), 0, -1))
            name = next((name for name in openings if role_of(name) != IGNORED), found[2])
            unit = re.search(r"\[(.*)\]", found[2].removeprefix(name))
            columns[int(found[1]) - 1] = Column(name, unit[1] if unit else "", found[2])
    return columns if names_a_spectrum(column.name for column in columns) else []


def _unknown_names(line: TextLine, separator: str, width: int) -> list[str]:
    """The names in a line that is a heading, though not one that is understood. A title or a remark has none."""
    for each in dict.fromkeys((separator, *SEPARATORS)):
        names = [name for name in line.names(each) if name]
        if len(names) != width or all(re.fullmatch(r"(col(umn)?|_)?\W*\d*", name, re.IGNORECASE) for name in names):
            continue
        if not text.is_comment(line.text):
            return names
        is_remark = _PROSE.intersection(names[1:-1]) or re.search(r"[:=]|\b\d", line.text.partition("(")[0])
        if not is_remark and (
            any(map(_LIKE_A_NAME.search, names)) or width > 3 or (width == 3 and line.text.islower())
        ):
            return names
    return []
