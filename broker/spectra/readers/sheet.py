"""A table or an image of any format, in the one form that the rest of the reading works on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

UNNAMED = ""
"""The name of a column that the file does not name."""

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
