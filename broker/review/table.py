"""Assessments and alerts as a table, for a notebook."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table
from numpy.typing import NDArray

from broker.batch.columns import COLUMNS, score_cells
from broker.records.alert import Alert
from broker.records.assessment import Assessment, Explanation
from broker.records.filters import Finding

_OF_ALERTS = {"alert_id": str, "issued_at": str, "instrument_notice": str}


def table(records: Finding | Iterable[Finding]) -> Table:
    """An Astropy table with a row for each, and the columns of `score --output`. Missing values are masked.

    Alerts add `alert_id`, `issued_at` and `instrument_notice`.
    """
    rows = list(map(_cells, [records] if isinstance(records, Alert | Assessment) else records))
    columns = COLUMNS | _OF_ALERTS if any("alert_id" in row for row in rows) else COLUMNS
    return Table(
        [_column(name, kind, [row.get(name) for row in rows]) for name, kind in columns.items() if name != "source"]
    )


def _cells(record: Finding) -> dict[str, Any]:
    if not isinstance(record, Alert):
        return score_cells("", record)
    novel = Assessment.model_construct(
        **vars(record), verdict="novel", explanation=Explanation.model_construct(**vars(record))
    )
    return score_cells("", novel) | record.model_dump(mode="json", include=set(_OF_ALERTS))


def _column(name: str, kind: type, values: list[object]) -> MaskedColumn:
    filled: NDArray[Any] = np.array([kind() if value is None else value for value in values], kind)
    return MaskedColumn(filled, name, mask=[value is None for value in values])
