"""Tight groups that a reference sample lacks, as a scikit-learn estimator for any 2-D array.

`watch` does not use it: its own tests are in neighbours.py. The two share only the binomial tail in excess.py.
"""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from broker.detect.groups.excess import excess_p
from broker.support.arrays import Bools, Floats, Ints

SCALES = (0.25, 0.5, 1.0)  # of n_neighbors, so that a smaller group is not drowned by its surroundings
FADE_FROM = 0.85  # the neighbours beyond this share count less and less, so that no score jumps
REACH = 1.5  # a neighbour ignores points beyond about this many of its own radii


class EmergingDetector(BaseEstimator):  # type: ignore[misc]
    """Find the rows of a window that belong to a group which the reference does not lead one to expect.

    Reference and window are pooled. If both come from one population, each neighbour of a row is from the window by
    chance, and the binomial tail says how surprising their number is. Distances are Euclidean, so put the columns
    on one scale. A row's score depends on the rest of its window.

    Parameters
    ----------
    n_neighbors : the largest neighbourhood. A half and a quarter of it are tried too. A group must have about
        log(10 n) / log(1 + m / n) rows to stand out among n against a reference of m, and this must be no fewer.

    Attributes
    ----------
    reference_ : the fitted rows.
    """

    def __init__(self, n_neighbors: int = 48) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        self.reference_ = validate_data(self, X, dtype=np.float64, copy=True)
        return self

    def anomaly_score(self, X: ArrayLike) -> Floats:
        """From 0 to 1, higher is stranger: 1 / (1 + the number of rows that chance would make as striking)."""
        p = self.p_values(X)
        return 1 / (1 + len(p) * p)

    def p_values(self, X: ArrayLike) -> Floats:
        """For each row, at most the chance that an ordinary row has so many neighbours from its own window."""
        return np.minimum(self._tails(X) * len(SCALES), 1)

    def _tails(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        window = validate_data(self, X, dtype=np.float64, reset=False)
        pooled = np.concatenate([window, self.reference_])
        # Rows that tie are taken in the order given, which must not favour the window.
        order = np.random.default_rng(0).permutation(len(pooled))
        most = min(self.n_neighbors + 1, len(pooled) - 1)
        distances, neighbours = NearestNeighbors(n_neighbors=most).fit(pooled[order] - pooled.mean(axis=0)).kneighbors()
        rows, odds = np.argsort(order)[: len(window)], (len(window) - 1) / len(self.reference_)
        from_window = (order < len(window))[neighbours[rows]]
        tails = [
            _tail(distances[:, : max(round(scale * most), 1)], neighbours, rows, from_window, odds) for scale in SCALES
        ]
        return np.asarray(np.min(tails, axis=0))


def _tail(distances: Floats, neighbours: Ints, rows: Ints, from_window: Bools, odds: float) -> Floats:
    """Only mutual neighbours count, or the ordinary rows beside a tight group would pass for members of it."""
    size, radii, near = distances.shape[1], _radii(distances), distances[rows]
    own, theirs = near[:, -1:], radii[neighbours[rows, :size]]
    weights = _ramp(near, near[:, [int(FADE_FROM * (size - 1))]], own) * _ramp(near, REACH * theirs, 2 * REACH * theirs)
    count = (weights * from_window[:, :size]).sum(axis=1)
    return np.where(count > 0, excess_p(count, weights.sum(axis=1) - count, odds), 1)


def _radii(distances: Floats) -> Floats:
    """How far each row's neighbourhood goes, or would go if it were all as dense as its inner part."""
    inner, outer = distances[:, int(SCALES[0] * distances.shape[1])], distances[:, -1]
    return np.asarray(np.minimum(outer, inner * np.median(outer) / np.median(inner)) if np.median(inner) else outer)


def _ramp(distance: Floats, start: Floats, end: Floats) -> Floats:
    """One up to `start`, falling to zero at `end`."""
    beyond = distance > start
    return np.asarray(1 - np.divide(distance - start, end - start, out=beyond * 1.0, where=beyond & (end > distance)))
