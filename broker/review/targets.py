"""From chosen records to a list of objects to observe."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from broker.records.alert import Member
from broker.records.filters import Filter, Finding, group_of
from broker.records.printed import OBJECT_COLUMNS, TARGET_COLUMNS, csv_line, target_rows
from broker.review.marks import Mark, Marks, label_of
from broker.spectra.objects import Objects

MARK_COLUMNS = ("mark", "note", "marked_by", "marked_at")


class Target(NamedTuple):
    row: dict[str, Any]
    """Its cells in the target list."""
    record: Finding
    """Its own, or that of its group."""
    mark: Mark | None

    @property
    def object(self) -> Member:
        return _object(self.row)


def choose_targets(
    records: Sequence[Finding], marks: Marks, where: Filter | None = None, labels: Collection[str] = ()
) -> list[Target]:
    """Each object once, in the records' order. A group gives those members that pass the filter and have a label.

    An object's own record is preferred to its group's. A member without a mark of its own has the group's.
    """
    alone, listed, targets = Objects(), Objects(), []
    for record in records:
        if not group_of(record):
            alone.add(record)
    for target in _targets(records, marks, where):
        is_wanted = not labels or label_of(target.mark) in labels
        has_better_record = group_of(target.record) and alone.find(target.object) is not None
        if is_wanted and not has_better_record and listed.add(target.object)[1]:
            targets.append(target)
    return targets


def shortlisted(
    marks: Marks,
    brought_up_to_date: Callable[[Finding], Finding] = lambda record: record,
    since: datetime | None = None,
) -> list[Target]:
    """The objects that are marked interesting, on whichever night, each with the record that was judged."""
    recent = (mark for mark in marks if not since or datetime.fromisoformat(mark.marked_at) >= since)
    records = [brought_up_to_date(mark.record) for mark in recent if mark.label == "interesting"]
    return choose_targets(records, marks, labels=["interesting"])


def _targets(records: Iterable[Finding], marks: Marks, where: Filter | None) -> Iterator[Target]:
    for record in records:
        if record.kind != "instrument":  # A fault is nothing to point a telescope at.
            for row in target_rows(record, where):
                yield Target(row, record, marks.of_object(_object(row)) or marks.of(record))


def _object(row: dict[str, Any]) -> Member:
    return Member(**{name: row[name] for name in ("spectrum_id", "object_id", "survey", "ra", "dec")})


def target_list(targets: Iterable[Target]) -> str:
    """As CSV, with the columns of `listen --csv` and then those of the mark."""
    rows: list[Sequence[object]] = [(*TARGET_COLUMNS, *MARK_COLUMNS)]
    for row, _, mark in targets:
        marked = (mark.label, mark.note, mark.user, mark.marked_at) if mark else (None,) * len(MARK_COLUMNS)
        rows.append((*(row[column] for column in TARGET_COLUMNS), *marked))
    return "".join(f"{csv_line(row)}\n" for row in rows)


def marks_table(marks: Iterable[Mark]) -> str:
    """As CSV, with one row for each mark. That of a group names no object."""
    targets = []
    for mark in marks:
        row = next(target_rows(mark.record))
        targets.append(Target(row | dict.fromkeys(OBJECT_COLUMNS) if group_of(mark.record) else row, mark.record, mark))
    return target_list(targets)
