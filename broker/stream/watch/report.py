"""A group as `watch` has found it, before it is put into words."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from broker.detect.groups.candidate import Candidate
from broker.detect.groups.sample import Sample
from broker.detect.groups.storms import NO_FLAG
from broker.records.assessment import Assessment
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.stream.watch.recent import Arrival


class Shapes(NamedTuple):
    """The embeddings of those members that are of the most typical one's population, and its grid and lines."""

    sample: Sample
    grid: Grid
    lines: LineList


@dataclass(frozen=True)
class GroupReport:
    candidate: Candidate
    arrivals: list[Arrival]
    """The members, the most typical first."""
    instrument: bool
    shapes: Shapes | None = None
    faults: Fault = NO_FLAG
    exposure_id: str | None = None
    fiber: int | None = None
    streamwide: bool = False
    goes_on: bool = True

    @property
    def members(self) -> list[Assessment]:
        return [each.record for each in self.arrivals]

    @property
    def alerted(self) -> list[Arrival]:
        """The members that raised an alert of their own."""
        return [each for each in self.arrivals if each.record.verdict == "novel"]

    @property
    def names(self) -> Counter[str | None]:
        """What those alerts look like."""
        return Counter(each.record.looks_like for each in self.alerted)

    @property
    def looks_like(self) -> str | None:
        """What most of the members' alerts look like, if they are many enough to speak of the group."""
        name, count = max(self.names.items(), key=lambda item: item[1], default=(None, 0))
        return name if 2 * count > len(self.alerted) and 4 * count >= len(self.arrivals) else None
