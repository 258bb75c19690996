"""The spectra that are odd in the same way as one that is given."""

import numpy as np

from broker.review.traits import Traits
from broker.support.arrays import Ints

ROWS_AT_ONCE = 4096  # few enough for the processor's cache, once they are floats


def nearest(rows: Traits, wanted: Traits, top: int) -> Ints:
    """The numbers of the rows that are most like the wanted one, nearest first."""
    likeness, direction = np.empty(len(rows), np.float32), wanted.astype(np.float32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        likeness[start : start + ROWS_AT_ONCE] = rows[start : start + ROWS_AT_ONCE].astype(np.float32) @ direction
    best = np.argpartition(-likeness, top)[:top] if top < len(rows) else np.arange(len(rows))
    return best[np.lexsort((best, -likeness[best]))]
