"""Whether a group belongs to an exposure, and so to the instrument."""

import numpy as np
from scipy.special import bdtrc

from broker.detect.groups.candidate import MIN_MEMBERS
from broker.detect.groups.window import NO_EXPOSURE, StreamWindow
from broker.support.arrays import Ints

RICHEST = 0.3  # the largest share of real novelties in an exposure. More than this is a fault.
ONE_EXPOSURE = 0.8  # a notice names an exposure only if that holds this share of its members
FAR_MORE, SURELY_MORE = 2.5, 1e-4  # a group's share of an exposure against the window's, and the chance of that


def suspect_exposure(window: StreamWindow, members: Ints, *, floods: bool) -> int | None:
    """The exposure that some rows share far more than the window does, or, with `floods`, that they fill."""
    exposures, counts = np.unique(window.exposure[members], return_counts=True)
    counts[exposures == NO_EXPOSURE] = 0
    order, size = np.argsort(-counts, kind="stable"), len(members)
    large = order[counts[order] >= MIN_MEMBERS]
    flooded = [counts[n] for n in large if counts[n] > RICHEST * np.count_nonzero(window.exposure == exposures[n])]
    if floods and 2 * sum(flooded) >= size:
        return int(exposures[order[0]])
    for most in order[:1], order[:2]:  # A field is often observed twice.
        rows, count = np.flatnonzero(np.isin(window.exposure, exposures[most])), counts[most].sum()
        share, later = len(rows) / len(window), len(window) - 1 - rows[-1]
        crowded = count >= max(0.5, FAR_MORE * share) * size and bdtrc(count - 1, size, share) <= SURELY_MORE
        goes_on = FAR_MORE * np.count_nonzero(members > rows[-1]) > max(later * count / len(rows), FAR_MORE)
        if crowded and not goes_on:
            return int(exposures[order[0]])
    return None


def main_exposure(window: StreamWindow, members: Ints, share: float = 0.5) -> int | None:
    """The exposure that holds more than this share of some rows, if there is one."""
    exposures, counts = np.unique(window.exposure[members], return_counts=True)
    main = [int(each) for each in exposures[counts > share * len(members)] if each != NO_EXPOSURE]
    return main[0] if main else None
