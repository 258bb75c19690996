"""The order "for you": what is most like the interesting marks, and least like the others, comes first."""

from collections.abc import Sequence

import numpy as np

from broker.records.filters import Finding
from broker.review.marks import Marks
from broker.review.traits import UNIT, Traits, traits
from broker.support.arrays import Floats

REACH = 1.5
"""The distance between rows of traits over which a mark's influence fades."""
DOUBT = 0.1
"""The variance allowed to one mark, so that a slip of the finger is outvoted."""
HOPE = 0.2
"""The interest of what is unlike anything marked. Being above a dull mark's, it brings new kinds forward."""
MOST_MARKS = 1000
"""Only the latest are learnt from."""
ROWS_AT_ONCE = 4096


class Taste:
    """The mean of a Gaussian process on traits, fitted to 1 at the interesting marks and 0 at the others."""

    def __init__(self, rows: Traits, interesting: Sequence[bool]) -> None:
        self._rows = rows
        covariance = _covariance(rows, rows) + DOUBT * np.eye(len(rows))
        self._weights = np.linalg.solve(covariance, np.array(interesting, float) - HOPE)

    def interest(self, rows: Traits) -> Floats:
        blocks = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
        return HOPE + np.concatenate([_covariance(block, self._rows) @ self._weights for block in blocks])


def _covariance(rows: Traits, others: Traits) -> Floats:
    left, right = (each.astype(np.float32) / UNIT for each in (rows, others))
    squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
    return np.asarray(np.exp(-squares / (2 * REACH**2)))


def for_you(records: Sequence[Finding], marks: Marks, rows: Traits | None = None) -> list[int]:
    """The records' positions, best first. Those already marked come last, and with no marks the p-value decides.

    `rows` are the records' traits, if they are at hand.
    """
    labelled = sorted((mark for mark in marks if mark.label), key=lambda mark: mark.number)[-MOST_MARKS:]
    taste = Taste(traits([mark.record for mark in labelled]), [mark.label == "interesting" for mark in labelled])
    interest = taste.interest(traits(records) if rows is None else rows)
    is_marked = [bool((mark := marks.of(record)) and mark.label) for record in records]
    p_values = [1.0 if record.p_value is None else record.p_value for record in records]
    order: list[int] = np.lexsort(np.array([p_values, -interest, is_marked])).tolist()
    return order
