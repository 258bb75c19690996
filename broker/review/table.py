"""Assessments as a table, for a notebook."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table
from numpy.typing import NDArray

from broker.batch.columns import COLUMNS, score_cells
from broker.records.assessment import Assessment


def table(assessments: Iterable[Assessment]) -> Table:
    """An Astropy table with a row for each, and the columns of `score --output`. Missing values are masked."""
    rows = [score_cells("", assessment) for assessment in assessments]
    return Table(
        [_column(name, kind, [row.get(name) for row in rows]) for name, kind in COLUMNS.items() if name != "source"]
    )


def _column(name: str, kind: type, values: list[object]) -> MaskedColumn:
    filled: NDArray[Any] = np.array([kind() if value is None else value for value in values], kind)
    return MaskedColumn(filled, name, mask=[value is None for value in values])
