"""Parquet files, read by pyarrow a few hundred rows at a time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from broker.spectra.readers.fits import Contents
from broker.spectra.readers.meaning.headings import ARMS
from broker.spectra.readers.sheet import Column, Header, Sheet, Values
from broker.spectra.readers.sheets.described import astropy_notes
from broker.support.extras import needs_extra

with needs_extra("parquet"):
    import pyarrow as pa
    from pyarrow import compute, parquet

_BUFFER_BYTES = 1 << 16
_ROWS_AT_ONCE = 256
_CURSORS_KEPT = 2

Route = tuple[str, ...]  # a column's name, then the names of the fields inside it


class _Cursor:
    """Reads onwards from a row. Parquet can start only at a group of rows, and one group may be the whole file."""

    def __init__(self, file: Any, names: list[str], row: int) -> None:
        ends = np.cumsum([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)])
        first = int(np.searchsorted(ends, row, side="right"))
        self.row, self._ends = int(ends[first - 1]) if first else 0, ends
        self._batches = file.iter_batches(_ROWS_AT_ONCE, range(first, len(ends)), names, use_threads=False)
        self._waiting: Any = None

    def is_best_start_for(self, row: int) -> bool:
        return self.row <= row and not ((self.row < self._ends) & (self._ends <= row)).any()

    def take(self, rows: range) -> Any:
        taken = []
        while self.row < rows.stop:
            batch = self._waiting or next(self._batches)
            used = min(len(batch), rows.stop - self.row)
            if self.row + used > rows.start:
                taken.append(batch[max(rows.start - self.row, 0) : used])
            self.row, self._waiting = self.row + used, batch[used:]
        return pa.Table.from_batches(taken)


# Chunks of a file reach a process in order, so it keeps its place between them.
_cursors: dict[object, _Cursor] = {}


def parquet_sheet(path: Path, data: Contents) -> Sheet:
    source = pa.BufferReader(data) if isinstance(data, bytes) else pa.OSFile(os.fsencode(path))
    file = parquet.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    length, (header, described) = file.metadata.num_rows, _description(file.schema_arrow)
    leaves = [leaf for field in file.schema_arrow for leaf in _leaves(field, (), described)]

    def read(numeric: Sequence[int], others: Sequence[int], rows: slice) -> dict[int, Values]:
        routes, wanted = {place: leaves[place][0] for place in (*numeric, *others)}, range(length)[rows]
        names = sorted({route[0] for route in routes.values()})
        if len(wanted) == length:
            table = file.read(names, use_threads=False)
        else:
            key = (path, path.stat().st_mtime_ns, *names)
            cursor = _cursors.pop(key, None)
            if not (cursor and cursor.is_best_start_for(wanted.start)):
                cursor = _Cursor(file, names, wanted.start)
            table = cursor.take(wanted)
            if wanted.stop < length:
                _cursors[key] = cursor
            for oldest in list(_cursors)[:-_CURSORS_KEPT]:
                _cursors.pop(oldest, None)
        table = table.combine_chunks()  # which copies only what is in several
        return {place: _values(table[route[0]].chunk(0), route[1:]) for place, route in routes.items()}

    return Sheet([column for _, column in leaves], length, read, header)


def _description(schema: Any) -> tuple[Header, dict[str, Any]]:
    """The file's keywords, and what astropy noted of each column if it wrote the file."""
    keywords = {key.decode(errors="replace"): value for key, value in (schema.metadata or {}).items()}
    if not (noted := keywords.pop("table_meta_yaml", None)):
        return Header({key: value.decode(errors="replace") for key, value in keywords.items()}), {}
    meta, described = astropy_notes(noted.decode())
    return Header(meta, list(map(str, meta.get("comments", ())))), described


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _leaves(
    field: Any, outer: Route, described: dict[str, Any], in_list: bool = False
) -> Iterator[tuple[Route, Column]]:
    """The columns in a field, which may be a structure of them, or a list of structures."""
    route, is_list = (*outer, field.name), _is_list(field.type)
    kind = field.type.value_type if is_list else field.type
    if pa.types.is_struct(kind):
        for inner in kind:
            yield from _leaves(inner, route, described, in_list or is_list)
        return
    notes = {key.decode(): value.decode() for key, value in (field.metadata or {}).items()}
    notes |= described.get(field.name, {})
    # The name of a structure matters only if it names an arm.
    name = "_".join(route[-2:]) if outer and outer[-1].lower() in ARMS else field.name
    unit, description, ucd = (notes.get(key, "") for key in ("unit", "description", "ucd"))
    yield route, Column(name, unit, description, ucd, in_list or is_list)


def _values(array: Any, route: Route) -> Values:
    if _is_list(array.type):
        flat = _values(array.flatten(), route)
        ends = np.cumsum(compute.list_value_length(array).fill_null(0).to_numpy()).tolist()
        return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    if route:
        return _values(array.flatten()[array.type.get_field_index(route[0])], route[1:])
    if array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        # NumPy would turn these into floats, which cannot hold a long identifier.
        filled = array.fill_null(pa.scalar(0).cast(array.type)).to_numpy(zero_copy_only=False)
        return np.ma.array(filled, mask=array.is_null().to_numpy(zero_copy_only=False))
    return np.asarray(array.to_numpy(zero_copy_only=False))
