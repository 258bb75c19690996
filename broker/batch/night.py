"""The account of a night: its inputs, counted by where they came from and what became of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from broker.batch.fates import Fate
from broker.records.assessment import Verdict
from broker.records.printed import forgiving_advice
from broker.support.text import printable, tally

GROUPINGS = {"survey": "survey", "population": "population", "exposure": "exposure_id"}
UNKNOWN = "(none)"
MOST_REASONS = 5
_NUMBER = re.compile(r"(?<![\w-])-?\d[\d.e+-]*")


class Night:
    """Each input is counted once in each grouping, so every table adds up to the same total."""

    def __init__(self, fates: Iterable[Fate]) -> None:
        self.verdicts: Counter[str] = Counter()
        self.groups: dict[str, dict[str, Counter[str]]] = {name: defaultdict(Counter) for name in GROUPINGS}
        self.looks_like: Counter[str] = Counter()
        self.rejections: Counter[str] = Counter()
        self.set_aside: Counter[str] = Counter()
        """The reasons of artefacts and of spectra out of scope, with their numbers left out."""
        self._examples: dict[str, str] = {}
        self.flags: Counter[str] = Counter()
        self.purposes: Counter[str] = Counter()
        self.models: Counter[str] = Counter()
        for fate in fates:
            self._add(fate)

    def _add(self, fate: Fate) -> None:
        self.verdicts[fate.verdict] += 1
        for name, field in GROUPINGS.items():
            self.groups[name][getattr(fate, field) or UNKNOWN][fate.verdict] += 1
        if fate.verdict == "rejected":
            self.rejections[fate.reason.partition(":")[0] or UNKNOWN] += 1
        elif fate.verdict in ("artefact", "out_of_scope") and fate.reason:
            reason = _NUMBER.sub("#", fate.reason)
            self.set_aside[reason] += 1
            self._examples.setdefault(reason, fate.reason)
        if fate.verdict == "novel" and fate.looks_like:
            self.looks_like[fate.looks_like] += 1
        for flag in fate.flags:
            self.flags[flag] += 1
        if fate.purpose not in ("", "science"):
            self.purposes[fate.purpose] += 1
        if fate.model_version:
            self.models[fate.model_version] += 1

    def as_json(self) -> dict[str, Any]:
        names = ("looks_like", "rejections", "set_aside", "flags", "purposes", "models")
        counts = {name: getattr(self, name) for name in names}
        tables = {f"by_{name}": rows for name, rows in self.groups.items()}
        return {"inputs": self.verdicts.total(), "verdicts": self.verdicts} | tables | counts

    def lines(self, most_rows: int) -> Iterator[str]:
        """The account for a person to read. A longer table keeps the rows with the most inputs that are not normal."""
        total = self.verdicts.total()
        verdicts = [
            verdict for verdict in dict.fromkeys([*get_args(Verdict), *self.verdicts]) if self.verdicts[verdict]
        ]
        yield printable(f"{total:,} input{'s' * (total != 1)}: {tally((v, self.verdicts[v]) for v in verdicts)}.")
        notes = {
            "Novel": self.looks_like,
            "Rejected": self.rejections,
            "Flags": self.flags,
            "Not science": self.purposes,
            "Models": self.models,
        }
        for title, counts in notes.items():
            if counts:
                yield printable(f"{title}: {tally(counts.most_common())}.")
        if forgiven := self.flags["forgiving"]:
            yield forgiving_advice(forgiven)
        for reason, count in self.set_aside.most_common(MOST_REASONS):
            varies = count > 1 and reason != self._examples[reason]
            yield printable(f"Set aside, {count:,}{', for example' if varies else ''}: {self._examples[reason]}.")
        for name, rows in self.groups.items():
            if rows.keys() != {UNKNOWN}:
                yield ""
                yield from _table(name, _at_most(rows, most_rows), verdicts)


def _at_most(rows: dict[str, Counter[str]], count: int) -> dict[str, Counter[str]]:
    ranked = sorted(rows, key=lambda name: (rows[name]["normal"] - rows[name].total(), name))
    if len(ranked) <= count + 1:
        return {name: rows[name] for name in sorted(ranked)}
    rest = sum((rows[name] for name in ranked[count:]), Counter[str]())
    return {name: rows[name] for name in ranked[:count]} | {f"({len(ranked) - count:,} others)": rest}


def _table(title: str, rows: dict[str, Counter[str]], verdicts: list[str]) -> Iterator[str]:
    cells = [[title, "inputs", *verdicts]]
    cells += [[name, f"{row.total():,}", *(f"{row[verdict]:,}" for verdict in verdicts)] for name, row in rows.items()]
    cells = [list(map(printable, line)) for line in cells]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *numbers in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, numbers, widths)])


def fate_line(fate: Fate) -> str:
    """What became of one input."""
    parts = [
        f"{fate.time:%F %T}" if fate.time else "",
        fate.spectrum_id,
        fate.verdict,
        "" if fate.p_value is None else f"p={fate.p_value:.1e}",
        f"like={fate.looks_like}" if fate.looks_like else "",
        fate.reason,
        f"[{', '.join(fate.flags)}]" if fate.flags else "",
        "" if fate.purpose in ("", "science") else f"[{fate.purpose}]",
        f"({', '.join(filter(None, [fate.population, fate.model_version]))})" if fate.model_version else "",
    ]
    return printable("  ".join(filter(None, parts)))
