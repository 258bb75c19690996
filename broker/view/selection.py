"""Which records the page asks for, and in what order."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Self

from pydantic import ValidationError

from broker.records.alert import Alert
from broker.records.filters import Filter, Finding, redshift_of
from broker.review.findings import finding_id
from broker.review.marks import LABELS, UNMARKED, Marks, label_of
from broker.review.taste import for_you
from broker.support.errors import BrokerError
from broker.view.shelf import Shelf

MOST_SCORES = 500
"""A list holds every alert that passes, but only so many spectra that did not alert."""
MOST_SEARCHED = 20_000
"""At most this many score records are tested against the filter, which keeps the page quick."""
MOST_SIMILAR, NEAREST_SEARCHED = 50, 2_000
"""How many similar spectra are listed, and how many of the nearest are tested against the filter."""
FOR_YOU = "for_you"
MARK_CHOICES = (*LABELS, UNMARKED)

ORDERS: dict[str, Callable[[Finding], Any]] = {
    "p_value": lambda record: (record.p_value is None, record.p_value),
    "newest": lambda record: -record.issued_at.timestamp() if isinstance(record, Alert) else 0,
    "redshift": lambda record: ((z := redshift_of(record)) is None, z),
}
_PLAIN_WORDS = {
    "float_parsing": "give a number",
    "finite_number": "give a number",
    "greater_than_equal": "give at least {ge:g}",
    "less_than_equal": "give at most {le:g}",
    "literal_error": "give {expected}",
    "value_error": "{error}",
}


class Listed(NamedTuple):
    numbers: list[int]
    """The places on the shelf of the records that pass, in order."""
    is_cut: bool = False
    """Whether more may pass than are listed."""


@dataclass(frozen=True)
class PageQuery:
    where: Filter
    labels: frozenset[str]
    name: str
    like: str
    """The identifier of a record, to list the spectra that are similar to it, nearest first."""
    sort: str
    problems: dict[str, str]
    """What is wrong with each field that had to be left out."""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        where, problems = _filter(query)
        labels, sort = frozenset(filter(None, query.get("mark", "").split(","))), query.get("sort") or "p_value"
        if not labels.issubset(MARK_CHOICES):
            labels, problems["mark"] = frozenset(), f"choose from {', '.join(MARK_CHOICES)}"
        if sort not in (*ORDERS, FOR_YOU):
            sort, problems["sort"] = "p_value", f"choose from {', '.join(ORDERS)}, {FOR_YOU}"
        return cls(where, labels, query.get("name", "").strip().casefold(), query.get("like", ""), sort, problems)

    @classmethod
    def exact(cls, query: Mapping[str, str]) -> Self:
        """For an export, which has nowhere to show that a field was left out."""
        selection = cls.of(query)
        if selection.problems:
            raise BrokerError("; ".join(f"{field}: {problem}" for field, problem in selection.problems.items()))
        return selection

    @property
    def needs_scores(self) -> bool:
        """Whether spectra that did not alert may be in the list."""
        return bool(self._searches or self.like or self.labels - {UNMARKED})

    @property
    def _searches(self) -> bool:
        return bool(self.name or self.where.verdict - {"novel"})

    def choose(self, shelf: Shelf, marks: Marks) -> Listed:
        with shelf.lock:
            passes = self._sieve(shelf, marks)
            if self.like:
                ids = shelf.archive.like(self.like, NEAREST_SEARCHED)
                near = list(islice(filter(passes, filter(None, map(shelf.peek, ids))), 2 + MOST_SIMILAR))
                is_cut = len(near) > 1 + MOST_SIMILAR or len(ids) >= NEAREST_SEARCHED
                return Listed(_shelved(near[: 1 + MOST_SIMILAR], shelf), is_cut)
            found, is_cut = self._search(shelf, marks) if self._searches else ([], False)
            marked = [mark.record for mark in marks if mark.label in self.labels]
            candidates = dict.fromkeys([*shelf.alerts(), *_shelved([*found, *marked], shelf)])
            chosen = {number: record for number in candidates if passes(record := shelf.brief(number))}
            if self.sort == FOR_YOU:
                numbers, positions = list(chosen), for_you(list(chosen.values()), marks, shelf.traits(chosen))
                return Listed([numbers[position] for position in positions], is_cut)
        return Listed(sorted(chosen, key=lambda number: ORDERS[self.sort](chosen[number])), is_cut)

    def records(self, shelf: Shelf, marks: Marks) -> list[Finding]:
        with shelf.lock:
            return list(map(shelf.brief, self.choose(shelf, marks).numbers))

    def _search(self, shelf: Shelf, marks: Marks) -> tuple[list[Finding], bool]:
        """The score records that pass, and whether there may be more."""
        ids = shelf.archive.search(self.where.verdict, self.name, MOST_SEARCHED)
        found = list(islice(filter(self._sieve(shelf, marks), filter(None, map(shelf.peek, ids))), MOST_SCORES))
        return found, len(found) == MOST_SCORES or len(ids) == MOST_SEARCHED

    def _sieve(self, shelf: Shelf, marks: Marks) -> Callable[[Finding], bool]:
        meets_filter = self.where.sieve()

        def passes(record: Finding) -> bool:
            if self.labels and label_of(marks.of(record)) not in self.labels:
                return False
            names = f"{record.spectrum_id}\n{record.object_id or ''}\n{shelf.file(record)}" if self.name else ""
            return self.name in names.casefold() and meets_filter(record)

        return passes


def _shelved(records: Iterable[Finding], shelf: Shelf) -> list[int]:
    return [number for record in records if (number := shelf.number(finding_id(record))) is not None]


def _filter(query: Mapping[str, str]) -> tuple[Filter, dict[str, str]]:
    """The filter of the fields that make sense, and what is wrong with each of the others."""
    accepted: dict[str, str] = {}
    problems: dict[str, str] = {}
    for name in Filter.model_fields:
        if value := query.get(name, "").strip():
            try:
                Filter.model_validate(accepted | {name: value})
                accepted[name] = value
            except ValidationError as error:
                problem = error.errors()[0]
                words = _PLAIN_WORDS.get(problem["type"])
                problems[name] = words.format(**problem.get("ctx", {})) if words else problem["msg"]
    return Filter.model_validate(accepted), problems
