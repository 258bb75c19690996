"""A table of redshifts, by identifier or file name."""

import re
from functools import lru_cache
from math import isfinite
from pathlib import Path

import numpy as np

from broker.spectra.readers import text
from broker.spectra.readers.fits import contents, is_fits
from broker.spectra.readers.formats import FILE_ERRORS, stem
from broker.spectra.readers.numbers import decimal_mark
from broker.spectra.readers.tables import fits_tables, read_ecsv
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError, Cause, Rejection

# Each list is in order of preference.
KEYS = ("spectrum_id", "file", "filename", "source", "path", "object_id", "targetid", "objid", "name", "id", "object")
REDSHIFTS = ("redshift", "z")


class Catalog:
    def __init__(self, keys: list[str], redshifts: list[float]) -> None:
        self._redshifts: dict[str, set[float]] = {}
        for written, redshift in zip(keys, redshifts, strict=True):
            key = written.strip().replace("\\", "/").casefold()
            if isfinite(redshift):
                for alias in {key, key.rpartition("/")[2]}:
                    self._redshifts.setdefault(alias, set()).add(redshift)

    def redshift(self, spectrum: Spectrum, path: Path) -> float | None:
        """The redshift under the most particular name that the catalogue has for this spectrum."""
        tails = (Path(*path.parts[at:]).as_posix() for at in range(len(path.parts)))
        for key in (spectrum.spectrum_id, spectrum.object_id, *tails, stem(path)):
            if key and (found := self._redshifts.get(key.casefold())):
                if len(found) > 1:
                    raise Rejection(Cause.BAD_REDSHIFT, f"the catalogue has {len(found)} different redshifts for {key}")
                return next(iter(found))
        return None


def load_catalog(path: Path) -> Catalog:
    """The catalogue, which each process reads once."""
    try:
        return _load(path, path.stat().st_mtime_ns)
    except FILE_ERRORS as error:
        raise BrokerError(f"cannot read the catalogue {path}: {error}") from error


def _places(names: list[str]) -> tuple[int, int] | None:
    """Which columns are the key and the redshift."""
    bare = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    key, redshift = (
        next((bare.index(name) for name in (word.replace("_", "") for word in words) if name in bare), None)
        for words in (KEYS, REDSHIFTS)
    )
    return None if key is None or redshift is None else (key, redshift)


@lru_cache(maxsize=1)
def _load(path: Path, modified: int) -> Catalog:
    data = contents(path)
    if is_fits(data):
        tables = [table for table, _ in fits_tables(data)]
    elif text.is_ecsv(content := text.decode(data)):
        tables = [read_ecsv(content)]
    else:
        tables, lines = [], text.filled_lines(content)
        if found := text.find_heading(lines, lambda _, names: _places(names) is not None):
            return _from_text(lines, *found)
    for table in tables:
        if places := _places(table.colnames):
            keys, redshifts = (table.columns[at] for at in places)
            return Catalog(
                np.asarray(keys).astype(str).tolist(), np.ma.asarray(redshifts, float).filled(np.nan).tolist()
            )
    raise ValueError(f"it needs a column named {' or '.join(REDSHIFTS)}, and one of {', '.join(KEYS)}")


def _from_text(lines: list[text.Line], heading: text.Line, separator: str) -> Catalog:
    names = heading.names(separator)
    rows = [line for line in lines if line.number > heading.number and not line.is_comment]
    while rows and len(rows[-1].cells(separator)) < 2:  # a footer
        rows.pop()
    if not rows:
        raise ValueError("it has no rows")
    columns = text.read_columns(rows, separator, as_text=True)
    if any(names[len(columns) :]) or any("".join(column) for column in columns[len(names) :]):
        raise ValueError(f"line {heading.number} names {len(names)} columns, but the rows have {len(columns)}")
    keys, redshifts = (columns[at] for at in _places(names) or ())
    return Catalog(keys.tolist(), text.as_numbers(redshifts, rows, decimal_mark(redshifts.tolist())).tolist())
