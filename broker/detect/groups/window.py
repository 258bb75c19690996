"""The latest spectra of a stream, as the group tests see them."""

from dataclasses import dataclass

from broker.detect.groups.sample import Sample
from broker.support.arrays import Bools, Floats, Ints

DEFAULT_WINDOW = 8_000  # more than one exposure of the largest spectrographs
SHORTEST_SPAN = 500
NO_EXPOSURE = 0


@dataclass(frozen=True, eq=False)
class Window(Sample):
    """One row for each object, oldest first."""

    serial: Ints  # counts arrivals
    exposure: Ints  # the same number for spectra taken together
    p_value: Floats
    familiar: Bools  # of a survey and redshift that the model was calibrated on

    @property
    def spans(self) -> list[int]:
        """Lengths of recent past to test, each twice the last, because a longer one dilutes a sudden group."""
        doublings = range(((len(self) - 1) // SHORTEST_SPAN).bit_length())
        return [SHORTEST_SPAN << doubling for doubling in doublings] + [len(self)]
