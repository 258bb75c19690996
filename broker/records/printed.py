"""Alerts and score records as text: a readable line, JSON Lines, or rows of a target list."""

import csv
from collections.abc import Iterator
from io import StringIO

from broker.records.alert import Alert, alert_id
from broker.records.assessment import Assessment
from broker.records.filters import Finding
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
)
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
)


def subject(record: Finding) -> str:
    """What the record is about: a spectrum's name, or the size of a group."""
    return f"{record.group.size:,} spectra" if isinstance(record, Alert) and record.group else record.spectrum_id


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
        "" if group or record.redshift is None else f"z={record.redshift:.4f}",
        "" if record.purpose == "science" else f"[{record.purpose}]",
        f"[suspect: instrument notice {notice}]" if notice else "",
        story,
        f"[{', '.join(record.flags)}]" if record.flags else "",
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
    suspects = f"now suspect: {names}" + (f" and {unnamed} more" if unnamed > 0 else "")
    return f"(notice {alert.alert_id}; {suspects if names else 'none had alerted'})"


def json_line(record: Finding) -> str:
    """The whole record. It is ASCII, so that no character in it can steer a terminal or pass for a line end."""
    return record.model_dump_json(ensure_ascii=True)


def csv_rows(record: Finding) -> str:
    """One line for each object to follow up: an emerging group gives one for each member that it lists."""
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [csv_cell(printable(value)) if isinstance(value, str) else value for value in row] for row in _rows(record)
    )
    return text.getvalue().removesuffix("\n")


def _rows(record: Finding) -> Iterator[list[object]]:
    row = dict(record) | {"flags": " ".join(record.flags)}
    if isinstance(record, Assessment):
        yield [row[column] for column in SCORE_COLUMNS]
        return
    row["issued_at"] = record.issued_at.isoformat(timespec="seconds")
    if record.kind == "instrument":
        # A fault is nothing to point a telescope at.
        targets = [dict.fromkeys(("spectrum_id", "ra", "dec", "redshift", "object_id"))]
    else:
        members = record.group.members if record.group else []
        targets = [member.model_dump(exclude={"p_value"}) for member in members] or [{}]
    for target in targets:
        yield [(row | target)[column] for column in TARGET_COLUMNS]
