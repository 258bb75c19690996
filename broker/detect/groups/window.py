"""The latest spectra of a stream, as the group tests see them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from broker.detect.groups.sample import Sample
from broker.support.arrays import Bools, Floats, Ints

DEFAULT_WINDOW = 8_000  # more than one exposure of the largest spectrographs
SHORTEST_SPAN = 500
NO_EXPOSURE = 0
NO_POPULATION = -1  # for a spectrum with no shape to compare, of which only the flags and the p-value count


@dataclass(frozen=True, eq=False)
class StreamWindow(Sample):
    """One row for each object, oldest first. Surveys, exposures and populations are numbered."""

    serial: Ints  # counts arrivals, and so names a row while the window moves
    survey: Ints
    exposure: Ints
    population: Ints  # of one model version. Embeddings are comparable only within it.
    p_value: Floats
    wrong_redshift: Bools  # it alerted, and looks like an ordinary object at another redshift

    @property
    def spans(self) -> list[int]:
        """Lengths of recent past to test, each twice the last, because a longer one dilutes a sudden group."""
        doublings = range(((len(self) - 1) // SHORTEST_SPAN).bit_length())
        return [SHORTEST_SPAN << doubling for doubling in doublings] + [len(self)]

    def where(self, chosen: Bools) -> Self:
        """The chosen rows, without a copy if that is all of them."""
        return self if chosen.all() else self[chosen]

    def rows(self, serials: Ints) -> Ints:
        """The rows of those serial numbers that are still here, in the order given."""
        return np.searchsorted(self.serial, serials[np.isin(serials, self.serial)])
