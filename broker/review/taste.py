"""The order "for you": what is most like the interesting marks, and least like the others, comes first."""

from collections.abc import Sequence

import numpy as np

from broker.records.filters import Finding
from broker.review.marks import Marks
from broker.review.traits import Traits, traits
from broker.support.arrays import Floats

DOUBT = 0.1
"""The variance allowed to one mark, so that a slip of the finger is outvoted."""
CURIOSITY = 0.1
"""The most that an alert gains by being of a kind that has had few marks. An interesting mark is worth 1."""
SHARPNESS = 4
"""Likeness is raised to this power to count the alerts of one kind, so a kind is narrower than a mark's reach."""
MOST_MARKS = 1000
"""Only the latest are learnt from."""
SAMPLED_ALERTS = 1000
ROWS_AT_ONCE = 4096


def interest(rows: Traits, marked: Traits, is_interesting: Sequence[bool]) -> Floats:
    """How much each row promises, given the marked ones.

    It is the mean of a Gaussian process, fitted to 1 at the interesting marks and to 0 at the others. A little is added
    where alerts are many and marks few, so that every common kind is shown early, and can be asked for.
    """
    if not len(rows) or not len(marked):
        return np.zeros(len(rows))
    weights = np.linalg.solve(_likeness(marked, marked) + DOUBT * np.eye(len(marked)), np.array(is_interesting, float))
    sample, liking, neglect = rows[:: -(-len(rows) // SAMPLED_ALERTS)], [], []
    for block in np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE)):
        to_marks = _likeness(block, marked)
        liking.append(to_marks @ weights)
        neglect.append((_likeness(block, sample) ** SHARPNESS).sum(axis=1) / (to_marks**SHARPNESS).sum(axis=1))
    return np.asarray(np.concatenate(liking) + CURIOSITY * np.concatenate(neglect) / max(map(np.max, neglect)))


def _likeness(rows: Traits, others: Traits) -> Floats:
    """1 for rows of the same direction, and less as the angle between them grows."""
    left, right = (each / np.linalg.norm(each, axis=1, keepdims=True).clip(min=1) for each in (rows, others))
    return np.asarray(np.exp(left.astype(np.float32) @ right.astype(np.float32).T - 1))


def for_you(records: Sequence[Finding], marks: Marks, rows: Traits | None = None) -> list[int]:
    """The records' positions, best first. Those already marked come last, and with no marks the p-value decides.

    `rows` are the records' traits, if they are at hand.
    """
    labelled = sorted((mark for mark in marks if mark.label), key=lambda mark: mark.number)[-MOST_MARKS:]
    marked = traits([mark.record for mark in labelled])
    is_interesting = [mark.label == "interesting" for mark in labelled]
    promise = interest(traits(records) if rows is None else rows, marked, is_interesting)
    is_marked = [bool((mark := marks.of(record)) and mark.label) for record in records]
    p_values = [1.0 if record.p_value is None else record.p_value for record in records]
    order: list[int] = np.lexsort(np.array([p_values, -promise, is_marked])).tolist()
    return order
