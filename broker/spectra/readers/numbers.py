"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from math import isfinite
from typing import Any

PLACEHOLDERS = (-9999.0, -999.0, -99.99, -99.0)
_MISSING = re.compile(r"|-+|~|no coord\.|n/?a|null|none|indef|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_SPACERS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'"


def _written_with(mark: str, spacers: str) -> tuple[re.Pattern[str], dict[int, str | int | None]]:
    """What a number with this decimal mark looks like, and what turns it into one that Python reads."""
    whole = rf"\d+|[1-9]\d{{0,2}}([{spacers}]\d{{3}})+"
    pattern = rf"[-+−]?((({whole})([{mark}]\d*)?|[{mark}]\d+)([ed][-+−]?\d+)?|nan|inf(inity)?)"
    return re.compile(pattern, re.IGNORECASE), dict(str.maketrans(f"{mark}dD−", ".ee-", spacers))


_STYLES = {".": _written_with(".", "," + _SPACERS), ",": _written_with(",", "." + _SPACERS)}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern, _ in _STYLES.values())


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str:
    """The mark of the first number that can be read only one way."""
    doubtful = ""
    for cell in cells:
        marks = [mark for mark, (pattern, _) in _STYLES.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
        if marks and "," in cell:
            doubtful = cell
    if doubtful:
        raise ValueError(f"{doubtful} may have a decimal comma or a thousands separator: save the table with points")
    return "."


def parse(cell: str, mark: str) -> float:
    """The value of a cell, which is NaN if it is missing."""
    pattern, plain = _STYLES[mark]
    if pattern.fullmatch(cell):
        return float(cell.translate(plain))
    if is_missing(cell):
        return float("nan")
    raise ValueError(f"{cell[:40]!r} is not a number" + (f" with {mark!r} for its decimal mark" * is_number(cell)))


def number(written: Any) -> float | None:
    """The value of a lone cell or a keyword, or None if it is missing or a placeholder."""
    if isinstance(written, str):
        written = parse(written, "." if "." in written else ",")
    elif not isinstance(written, (float, int)):
        raise ValueError(f"{written!r:.40} is not a number")
    return float(written) if isfinite(written) and written not in PLACEHOLDERS else None
