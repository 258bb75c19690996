"""Whether a region holds more of a window than a reference sample leads one to expect."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from broker.support.arrays import Floats

_TINY = 1e-300


def excess_p(count: ArrayLike, reference_count: ArrayLike, odds: ArrayLike) -> Floats:
    """The chance of at least `count` window points in a region with `reference_count` reference points.

    `odds` is the number of window points to each reference point. This is the binomial tail, so it allows for the
    reference's own noise, and it is continuous in counts that are not whole.
    """
    share = np.asarray(odds) / np.add(odds, 1)
    return np.asarray(betainc(np.maximum(count, _TINY), np.add(reference_count, 1), share).clip(_TINY))
