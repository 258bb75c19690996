"""pyarrow's way through a large, regular table. Each function gives None for what it cannot do."""

from contextlib import suppress
from typing import Any

import numpy as np

from broker.spectra.readers.fits import Contents
from broker.spectra.readers.listing import TextLayout
from broker.spectra.readers.numbers import PLACEHOLDERS
from broker.support.arrays import Floats

LARGE_BYTES, LARGE_ROWS = 2_000_000, 50_000
"""Less than this is read before pyarrow could be imported."""


def bulk_text(data: Contents, layout: TextLayout, wanted: list[str]) -> dict[str, Any] | None:
    """The chosen columns of a CSV file, as text."""
    if len(data) < LARGE_BYTES:
        return None
    with suppress(ImportError, ValueError, TypeError):
        import pyarrow as pa
        from pyarrow import csv

        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(skip_rows=layout.above, column_names=layout.names),
            csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
            csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
        )
        return {name: table[name] for name in wanted}
    return None


def bulk_angles(values: Any, size: float | None, *, hours: bool) -> Floats | None:
    """Degrees from text that is all decimal, or all of three parts. `size` is the degrees in a declared unit."""
    if len(values) < LARGE_ROWS:
        return None
    with suppress(ImportError, ValueError, TypeError, NotImplementedError):
        import pyarrow as pa
        from pyarrow import compute

        text = values if isinstance(values, pa.ChunkedArray) else pa.array(values.tolist())
        text = compute.ascii_trim_whitespace(text.cast(pa.string()))
        filled = compute.not_equal(text, "").fill_null(False)
        text, angles = text.filter(filled), np.full(len(values), np.nan)
        parts = compute.split_pattern(text, ":" if ":" in str(text[0]) else " ") if len(text) else None
        lengths = compute.unique(compute.list_value_length(parts)).to_pylist()
        if lengths == [1] or (lengths == [3] and not (hours and size == 1)):  # That unit needs a closer look.
            numbers = compute.list_flatten(parts).cast(pa.float64()).to_numpy().reshape(len(text), -1)
            found = np.copysign(abs(numbers) @ [1, 1 / 60, 1 / 3600][: lengths[0]], numbers[:, 0])
            found[np.isin(found, PLACEHOLDERS)] = np.nan
            angles[filled.to_numpy(zero_copy_only=False)] = found * (size or (15 if hours and lengths == [3] else 1))
            return angles
    return None
