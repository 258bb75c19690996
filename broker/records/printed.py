"""Alerts and score records as text: a readable line, JSON Lines, or rows of a target list."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from io import StringIO
from typing import Any

from broker.records.alert import Alert, Member, alert_id
from broker.records.assessment import Assessment
from broker.records.filters import Filter, Finding, group_of, redshift_of
from broker.support.spreadsheet import csv_cell
from broker.support.text import printable

SUSPECTS_NAMED = 10
TARGET_COLUMNS = (
    "spectrum_id",
    "ra",
    "dec",
    "redshift",
    "object_id",
    "survey",
    "kind",
    "p_value",
    "summary",
    "flags",
    "purpose",
    "instrument_notice",
    "alert_id",
    "issued_at",
    "observed_at",
    "snr",
    "looks_like",
    "population",
    "match_type",
    "known_name",
    "known_separation",
    "earlier_spectrum_id",
    "brightness_ratio",
    "match_subtype",
    "match_confidence",
    "match_redshift",
    "match_redshift_error",
)
OBJECT_COLUMNS = ("spectrum_id", "object_id", "ra", "dec", "redshift", "observed_at", "snr")
"""Those that differ between the members of a group."""
SCORE_COLUMNS = (
    *TARGET_COLUMNS[:6],
    "exposure_id",
    "fiber",
    "verdict",
    "kind",
    "p_value",
    "flags",
    "reason",
    "purpose",
    "looks_like",
    "population",
    "known_name",
    "known_separation",
)


def subject(record: Finding) -> str:
    """What the record is about: a spectrum's name, or the size of a group."""
    return f"{group.size:,} spectra" if (group := group_of(record)) else record.spectrum_id


def doubt(record: Finding) -> str:
    """What follows a name that is not sure."""
    return "?" if record.match and record.match.is_doubtful else ""


def redshift_words(record: Finding) -> str:
    return "" if (z := redshift_of(record)) is None else f"z={z:.4f}" + " (found)" * (record.redshift is None)


def one_line(record: Finding) -> str:
    """The record as one line that is safe to print."""
    if isinstance(record, Alert):
        label, story, group, notice = str(record.kind), record.summary, record.group, record.instrument_notice
    else:
        label, story, group, notice = record.verdict, record.reason or "", None, None
    parts = [
        f"{label:<10}",
        f"{'' if record.p_value is None else f'p={record.p_value:.1e}':<9}",
        subject(record),
        "" if group else redshift_words(record),
        f"like={record.looks_like}{doubt(record)}" if record.looks_like else "",
        "" if record.purpose == "science" else f"[{record.purpose}]",
        f"[suspect: instrument notice {notice}]" if notice else "",
        story,
        f"[{', '.join(record.flags)}]" if record.flags else "",
        f"[known: {known.name}, {known.separation:g} arcsec, {known.catalog}]" if (known := record.known) else "",
        _group_note(record) if isinstance(record, Alert) else "",
    ]
    return printable("  ".join(filter(None, parts)).rstrip())


def _group_note(alert: Alert) -> str:
    if not alert.group:
        return ""
    if alert.kind != "instrument":
        return f"(most typical: {alert.spectrum_id})"
    spectra = {alert_id(member.spectrum_id, alert.model_version): member.spectrum_id for member in alert.group.members}
    names = ", ".join(spectra.get(blamed, blamed) for blamed in alert.blamed_ids[:SUSPECTS_NAMED])
    unnamed = len(alert.blamed_ids) - SUSPECTS_NAMED
    if alert.group.scope:  # It blames more alerts than it lists.
        suspects = f"now suspect: {names}, and any others like them" if names else "later alerts will be marked"
    else:
        suspects = f"now suspect: {names}" + f" and {unnamed} more" * (unnamed > 0) if names else "none had alerted"
    return f"(notice {alert.alert_id}; {suspects})"


def json_line(record: Finding) -> str:
    """The whole record. It is ASCII, so that no character in it can steer a terminal or pass for a line end."""
    return record.model_dump_json(ensure_ascii=True)


def csv_rows(record: Finding, where: Filter | None = None, columns: Sequence[str] = ()) -> str:
    """One line for each of `target_rows`, or one line of a score record's own columns. `columns` picks from those."""
    if isinstance(record, Assessment):
        return csv_line(map(_cells(record).get, columns or SCORE_COLUMNS))
    return "\n".join(csv_line(map(row.get, columns or row)) for row in target_rows(record, where))


def csv_line(values: Iterable[object]) -> str:
    text = StringIO()
    cells = (csv_cell(printable(value)) if isinstance(value, str) else value for value in values)
    csv.writer(text, lineterminator="").writerow(cells)
    return text.getvalue()


def target_rows(record: Finding, where: Filter | None = None) -> Iterator[dict[str, Any]]:
    """The target columns of each object to follow up. An emerging group gives the members that `where` covers."""
    cells, group = _cells(record), group_of(record)
    targets = []
    if record.kind == "instrument":
        targets = [dict.fromkeys(OBJECT_COLUMNS)]  # A fault is nothing to point a telescope at.
    elif group:
        members = [member for member in group.members if not where or where.covers(member)]
        own = [_cells(member) | {"survey": member.survey or record.survey} for member in members]
        targets = [{column: each[column] for column in (*OBJECT_COLUMNS, "survey")} for each in own]
    for target in targets or [{}]:  # With no member to list, the row is for the object that the record names.
        yield {column: (cells | target).get(column) for column in TARGET_COLUMNS}


def _cells(record: Finding | Member) -> dict[str, Any]:
    cells: dict[str, Any] = {
        name: value.isoformat(timespec="seconds") if isinstance(value, datetime) else value for name, value in record
    }
    if match := cells.get("match"):
        cells |= {f"match_{name}": value for name, value in match}
    if known := cells.get("known"):
        cells |= {"known_name": known.name, "known_separation": known.separation}
    if change := cells.get("change"):
        cells |= {"earlier_spectrum_id": change.earlier.spectrum_id, "brightness_ratio": change.brightness_ratio}
    return cells | {"flags": " ".join(cells.get("flags", ()))}


def forgiving_advice(count: int) -> str:
    return (
        f"{count:,} judged forgivingly, since the model has no population of their survey, class and redshift. "
        "`novelty-broker train` on a few hundred from the same instrument, with redshifts and --survey, would find "
        "fainter lines and troughs."
    )
