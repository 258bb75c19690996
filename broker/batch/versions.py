"""How two model versions differ on the same spectra."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, Self

from broker.batch.rows import model_at
from broker.model.frozen import BATCH
from broker.records.assessment import Assessment
from broker.spectra.readers.walk import Chunk
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Rejection

SIDES = ("old", "new")


class Change(NamedTuple):
    """A spectrum that alerts under one version only."""

    spectrum_id: str
    source: str
    old_verdict: str
    old_p_value: float | None
    new_verdict: str
    new_p_value: float | None
    summary: str


@dataclass
class Difference:
    pairs: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many spectra have each old and new verdict."""
    judged: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """How many were normal or novel, by side, population and verdict."""
    changes: list[Change] = field(default_factory=list)
    refused: list[tuple[str, Rejection]] = field(default_factory=list)

    def __iadd__(self, other: Self) -> Self:
        self.pairs += other.pairs
        self.judged += other.judged
        self.changes += other.changes
        self.refused += other.refused
        return self

    def add(self, source: str, old: Assessment, new: Assessment) -> None:
        if old.rejection and new.rejection:
            self.refused.append((source, new.rejection))
            return
        self.pairs[old.verdict, new.verdict] += 1
        for side, each in zip(SIDES, (old, new), strict=True):
            if each.population and each.verdict in ("normal", "novel"):
                self.judged[side, each.population, each.verdict] += 1
        if (old.verdict == "novel") != (new.verdict == "novel") and (why := old.explanation or new.explanation):
            sides = old.verdict, old.p_value, new.verdict, new.p_value
            self.changes.append(Change(old.spectrum_id, source, *sides, why.summary))

    def report(self, versions: tuple[str, str]) -> dict[str, Any]:
        """Plain data, with the surest lost and gained alerts first."""
        report: dict[str, Any] = {"spectra": self.pairs.total(), "alert_in_both": self.pairs["novel", "novel"]}
        for n, (side, version) in enumerate(zip(SIDES, versions, strict=True)):
            verdicts = sum((Counter({pair[n]: count}) for pair, count in self.pairs.items()), Counter[str]())
            only = [change._asdict() for change in self.changes if getattr(change, f"{side}_verdict") == "novel"]
            report[side] = {
                "version": version,
                "verdicts": dict(verdicts),
                "alert_rate": verdicts["novel"] / max(verdicts["novel"] + verdicts["normal"], 1),
                "populations": self._populations(side),
                "alert_only_here": sorted(only, key=itemgetter(f"{side}_p_value")),
            }
        return report

    def _populations(self, side: str) -> dict[str, dict[str, float]]:
        names = sorted({name for own, name, _ in self.judged if own == side})
        counts = {name: (self.judged[side, name, "novel"], self.judged[side, name, "normal"]) for name in names}
        return {
            name: {"judged": novel + normal, "alert_rate": novel / (novel + normal)}
            for name, (novel, normal) in counts.items()
        }


def difference(
    inputs: Iterable[tuple[str, Spectrum | Rejection]], registry: str, versions: tuple[str, str], rate: float | None
) -> Difference:
    """Spectra that are marked as tests are left out, since they are meant to alert."""
    result, rest = Difference(), iter(inputs)
    while some := list(islice(rest, BATCH)):
        result.refused += [(source, item) for source, item in some if isinstance(item, Rejection)]
        named = [(source, item) for source, item in some if isinstance(item, Spectrum) and item.purpose == "science"]
        old, new = (model_at(registry, version).assess((item for _, item in named), rate) for version in versions)
        for (source, _), *pair in zip(named, old, new, strict=True):
            result.add(source, *pair)
    return result


def chunk_difference(chunk: Chunk, *, registry: str, versions: tuple[str, str], rate: float | None) -> Difference:
    return difference(chunk.read(), registry, versions, rate)
