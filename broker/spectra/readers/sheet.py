"""A table or an image of any format, in the one form that the rest of the reading works on."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

UNNAMED = ""
"""The name of a column that the file does not name."""

_TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("f", "false", "n", "no", "0", "0.0"), False)

Values = NDArray[Any] | Sequence[Any]


class Column(NamedTuple):
    name: str
    unit: str = ""
    description: str = ""
    ucd: str = ""
    """The IVOA's term for what it holds, such as em.wl."""
    holds_arrays: bool = False
    """Whether each row holds a whole array, and not one value."""


class Header(NamedTuple):
    """What a file says beside its columns."""

    keywords: Mapping[str, Any] = {}
    remarks: Sequence[str] = ()


@lru_cache(maxsize=4096)
def bare(name: str) -> str:
    """A name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def cell_text(cell: object) -> str:
    """A cell of any type as text, which is empty if the cell is."""
    if cell is None or cell is np.ma.masked:
        return ""
    return (cell.partition(b"\0")[0].decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()


class Keywords:
    """Keywords by their bare names. The first header that has one counts, and a value is parsed only when asked for."""

    def __init__(self, *headers: Header) -> None:
        self._places = {bare(str(key)): (each.keywords, key) for each in reversed(headers) for key in each.keywords}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def get(self, name: str) -> Any:
        keywords, key = self._places.get(name, ({}, ""))
        return keywords.get(key)

    def text(self, *names: str) -> str:
        return next(filter(None, map(cell_text, map(self.get, names))), "")

    def truth(self, *names: str) -> bool | None:
        return _TRUTHS.get(self.text(*names).lower())


@dataclass
class Sheet:
    columns: list[Column]
    length: int
    read: Callable[[Sequence[int], Sequence[int], slice], Mapping[int, Values]]
    """Given the places of numeric columns, the places of others, and rows, it returns the values by place."""
    header: Header = field(default_factory=Header)
    """What holds for the whole file."""
    own_header: Header = field(default_factory=Header)
    """What holds for this sheet alone."""
    name: str = ""


def sheet_of(columns: list[Column], arrays: Sequence[Values], **rest: Any) -> Sheet:
    """A sheet of arrays that are already at hand."""

    def read(numeric: Sequence[int], others: Sequence[int], rows: slice) -> dict[int, Values]:
        return {place: arrays[place][rows] for place in (*numeric, *others)}

    return Sheet(columns, len(arrays[0]) if arrays else 0, read, **rest)
