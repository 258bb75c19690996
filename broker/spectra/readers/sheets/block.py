"""The rows of a text table, as columns of numbers or of text."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from broker.spectra.readers.sheets import text
from broker.spectra.readers.sheets.text import Cells

_ROWS_AT_ONCE = 65_536
_TRUTHS = {"true": "1", "t": "1", "false": "0", "f": "0"}


class Block:
    """`places` gives each line's place in the file, for messages."""

    def __init__(self, lines: list[str], places: list[int], separator: str) -> None:
        self._lines, self._places, self._separator = lines, places, separator
        try:  # most tables are numbers and nothing else, which NumPy reads four times as fast
            self._numbers: Any = np.loadtxt(lines, delimiter=separator.strip(" ") or None, comments=None, ndmin=2).T
            self.width = self.filled = len(self._numbers)
        except ValueError:
            self._numbers = None
            self.width = len(self._cells)
            self.filled = max(at for at, cells in enumerate(self._cells, 1) if np.strings.str_len(cells).any())

    def read(self, numeric: Sequence[int], others: Sequence[int], _: slice) -> dict[int, Any]:
        """As `Sheet.read`. The other columns stay text, so that an identifier keeps every digit."""
        if self._numbers is None:
            cells = [_truths_as_numbers(self._cells[place]) for place in numeric]
            numbers = text.as_numbers(cells, lambda row: self._places[row] + 1)
        else:
            numbers = [self._numbers[place] for place in numeric]
        return dict(zip(numeric, numbers, strict=True)) | {at: np.strings.strip(self._cells[at]) for at in others}

    @cached_property
    def _cells(self) -> list[Cells]:
        """The cells by column. Only some thousands of rows are Python objects at a time."""
        reader, done = text.split_rows(map(text.without_remark, self._lines), self._separator), 0
        parts: list[Cells] = []
        while rows := list(islice(reader, _ROWS_AT_ONCE)):
            if reader.line_num != done + len(rows):
                raise ValueError("a quotation mark is never closed")
            width = parts[0].shape[1] if parts else len(rows[0])
            if set(map(len, rows)) != {width}:
                odd = next(at for at, row in enumerate(rows) if len(row) != width)
                found = f"line {self._places[done + odd] + 1} has {len(rows[odd])} values"
                raise ValueError(f"{found}, but line {self._places[0] + 1} has {width}")
            parts.append(np.array(rows, text.TEXT))
            done += len(rows)
        return list(np.concatenate(parts).T)


def _truths_as_numbers(cells: Cells) -> Cells:
    if cells[0].strip().lower() not in _TRUTHS:
        return cells
    return np.array([_TRUTHS.get(cell.strip().lower(), cell) for cell in cells.tolist()], text.TEXT)
