"""Writes rows of results as they come, in the format that the file's extension names."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from broker.batch.columns import COLUMNS, score_cells
from broker.support.atomic import written_whole
from broker.support.errors import BrokerError
from broker.support.extras import needs_extra
from broker.support.spreadsheet import csv_cell
from broker.support.text import printable

ROWS_AT_ONCE = 8192
FITS_NO_INTEGER = -1  # no column of integers has negative values
_IN_ASCII = str.maketrans(
    {"Å": "A", "α": "-alpha", "β": "-beta", "γ": "-gamma", "δ": "-delta", "ε": "-epsilon", "σ": " sigma", "–": "-"}
    | {"−": "-", "×": "x"}
)


class TableForm(NamedTuple):
    """How one kind of row is laid out in a table. JSON lines hold each row's `record()` instead."""

    name: str
    columns: dict[str, type]
    cells: Callable[[Any], dict[str, Any]]


SCORES = TableForm("SCORES", COLUMNS, lambda row: score_cells(row.source, row.assessment))


def _values(rows: Iterable[Any], form: TableForm) -> Iterator[list[Any]]:
    return (list(map(form.cells(row).get, form.columns)) for row in rows)


def _blocks(rows: Iterable[Any], form: TableForm) -> Iterator[dict[str, tuple[Any, ...]]]:
    """Some thousands of rows at a time, by column."""
    values = _values(rows, form)
    while block := list(islice(values, ROWS_AT_ONCE)):
        yield dict(zip(form.columns, zip(*block, strict=True), strict=True))


def _write_csv(path: Path, rows: Iterable[Any], form: TableForm) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = ([csv_cell(value) for value in values] for values in _values(rows, form))
        csv.writer(file).writerows(chain([list(form.columns)], lines))


def _write_json_lines(path: Path, rows: Iterable[Any], form: TableForm) -> None:
    with path.open("w", encoding="ascii") as file:
        # Only a refused redshift can be NaN or infinite, which JSON cannot say.
        file.writelines(json.dumps(_finite_redshift(row.record()), allow_nan=False) + "\n" for row in rows)


def _finite_redshift(record: dict[str, Any]) -> dict[str, Any]:
    return record if np.isfinite(record.get("redshift") or 0) else record | {"redshift": None}


def _write_parquet(path: Path, rows: Iterable[Any], form: TableForm) -> None:
    with needs_extra("parquet"):
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    types = {str: pa.string(), float: pa.float64(), int: pa.int64()}
    schema = pa.schema({name: types[kind] for name, kind in form.columns.items()})
    with path.open("wb") as file, ParquetWriter(file, schema) as writer:
        for block in _blocks(rows, form):
            writer.write_table(pa.table(block, schema))


def _fits_column(kind: type, values: tuple[Any, ...]) -> np.ndarray[Any, Any]:
    if kind is str:
        texts = (printable(value or "").translate(_IN_ASCII) for value in values)
        return np.array([text.encode("ascii", "backslashreplace") for text in texts])
    missing = np.nan if kind is float else FITS_NO_INTEGER
    return np.array([missing if value is None else value for value in values], kind)


def _write_fits(path: Path, rows: Iterable[Any], form: TableForm) -> None:
    """A FITS table fixes the width of its text in advance, so the rows wait on disk until the widest is known."""
    from astropy.io import fits

    def as_records(block: dict[str, tuple[Any, ...]]) -> np.ndarray[Any, Any]:
        columns = {name: _fits_column(kind, block[name]) for name, kind in form.columns.items()}
        return np.rec.fromarrays(list(columns.values()), [(name, column.dtype) for name, column in columns.items()])

    widest, lengths = as_records(dict.fromkeys(form.columns, (None,))).dtype, []
    with TemporaryFile(dir=path.parent) as waiting:
        for records in map(as_records, _blocks(rows, form)):
            np.save(waiting, records)
            widest = np.result_type(widest, records.dtype)
            lengths.append(len(records))
        table = fits.BinTableHDU(np.empty(0, widest), name=form.name)
        table.header["NAXIS2"] = sum(lengths)
        for number, kind in enumerate(form.columns.values(), 1):
            if kind is int:
                table.header[f"TNULL{number}"] = FITS_NO_INTEGER
        waiting.seek(0)
        with fits.StreamingHDU(str(path), table.header) as stream:
            for _ in lengths:
                stream.write(np.load(waiting).astype(widest.newbyteorder(">")).view(np.uint8))


WRITERS: dict[str, Callable[[Path, Iterable[Any], TableForm], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".fits": _write_fits,
    ".fit": _write_fits,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}


def write_rows(path: Path, rows: Iterable[Any], form: TableForm = SCORES) -> None:
    """Write the file whole or not at all. Whatever is wrong with `path` is said before any row is asked for."""
    write = writer_for(path)
    with written_whole(path) as partial:
        write(partial, rows, form)


def writer_for(path: Path) -> Callable[[Path, Iterable[Any], TableForm], None]:
    if (write := WRITERS.get(path.suffix.lower())) is None:
        raise BrokerError(f"cannot tell the format of {path}: end its name in .csv, .parquet, .fits or .jsonl")
    return write
