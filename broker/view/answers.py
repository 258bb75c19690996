"""What the page is told: its list, and the record that it has open."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
from pydantic_core import to_json

from broker.records.alert import Alert, Kind, alert_id
from broker.records.assessment import Flag, Verdict
from broker.records.filters import Finding, group_of, redshift_of
from broker.records.framing import close_view, left_out_words, whole_view
from broker.records.labels import line_labels
from broker.records.preview import Preview
from broker.records.printed import doubt, subject
from broker.review.findings import finding_id, story
from broker.review.marks import Mark, MarkFile, Marks
from broker.review.sky import sky_links
from broker.spectra.observation import Purpose
from broker.support.errors import BrokerError
from broker.view.selection import MARK_CHOICES, PageQuery
from broker.view.shelf import Shelf
from broker.view.sources import Source

_WAVELENGTH = re.compile(r"(?<![\d.])\d+(?=(?:–\d+)? Å)")


class Drawing(NamedTuple):
    """The spectrum to draw for a record, or why there is none."""

    of: Finding
    preview: Preview | None = None
    absent: str | None = None


def listing(shelf: Shelf, mark_file: MarkFile, query: Mapping[str, str]) -> dict[str, Any]:
    """The rows that the page lacks, and the order in which to show those that pass its filter.

    The page says how many rows it `has` of which `epoch`, and which revision it has `seen` with this filter.
    If nothing has changed since, the answer is empty.
    """
    selection, marks_revision, marks = PageQuery.of(query), mark_file.revision(), mark_file.read()
    with shelf.lock:
        revision = f"{shelf.epoch} {shelf.revision} {selection.needs_scores and shelf.archive.added} {marks_revision}"
        if query.get("seen") == revision:
            return {}
        (order, is_cut), has = selection.choose(shelf, marks), query.get("has", "")
        first = int(has) if has.isdecimal() and query.get("epoch") == shelf.epoch else 0
        marked = ((number, marks.of(shelf.brief(number))) for number in (order if len(marks) else ()))
        return {
            "revision": revision,
            "epoch": shelf.epoch,
            "rows": [_row(shelf, shelf.brief(number)) for number in range(first, len(shelf))],
            "order": order,
            "alerts": len(shelf.alerts()),
            "cut": is_cut,
            "suspects": list(filter(shelf.is_suspect, order)),
            "marks": {number: _mark(mark) for number, mark in marked if mark},
            "choices": _choices(shelf),
            "problems": selection.problems,
        }


def detail(shelf: Shelf, source: Source, marks: Marks, record: Finding) -> dict[str, Any]:
    """One record, whole."""
    drawn, group = drawing(shelf, source, record), group_of(record)
    history = record.change.history if isinstance(record, Alert) and record.change else []
    return {
        "row": _row(shelf, record),
        "record": record.model_dump(exclude={"preview", "metadata", "embedding"}),
        "links": sky_links(record),
        "spectrum": _spectrum(record, drawn.of, drawn.preview) if drawn.preview and drawn.preview.has_flux else None,
        "comparable": record.embedding is not None,
        "absent": drawn.absent,
        "members": [
            {"id": _held_id(shelf, member.spectrum_id, record.model_version), "links": sky_links(member)}
            for member in (group.members if group else ())
        ],
        "epochs": [
            shelf.alert_of.get(visit.spectrum_id) or _held_id(shelf, visit.spectrum_id, record.model_version)
            for visit in history
        ],
        # As text, because JavaScript rounds large integers.
        "metadata": [(k, v if isinstance(v, str) else to_json(v).decode()) for k, v in record.metadata.items()],
        "mark": _mark(marks.of(record)),
    }


def _spectrum(record: Finding, drawn: Finding, preview: Preview) -> dict[str, Any]:
    """What to plot, and the words that have wavelengths in them as they read in each frame."""
    preview, features = drawn.placed(preview), record.features if isinstance(record, Alert) else []
    stretch = 1 + (preview.redshift or 0)
    if drawn is not record:  # A fault is fixed in the observed frame, and what a group shares at rest.
        at_rest = [np.divide(each.observed, stretch) if record.kind == "instrument" else each.rest for each in features]
        features = [
            each.model_copy(update={"rest": (first, last), "observed": (first * stretch, last * stretch)})
            for each, (first, last) in zip(features, at_rest, strict=True)
        ]
    exact = {round(rest): seen for each in features for rest, seen in zip(each.rest, each.observed, strict=True)}

    def as_observed(text: str) -> str:
        return _WAVELENGTH.sub(lambda found: f"{exact.get(rest := int(found[0]), rest * stretch):.0f}", text)

    summary, left_out = story(record), left_out_words(preview)
    # A group's summary names its own frame, and a reason is about the spectrum as it came.
    is_at_rest = isinstance(record, Alert) and not record.group
    return {
        "spectrum_id": drawn.spectrum_id,
        "preview": preview,
        "doubt": doubt(drawn),
        "lines": [label._asdict() for label in line_labels(preview)],
        "whole": whole_view(preview, features)._asdict(),
        "features": [dict(each) | close_view(preview, each)._asdict() for each in features],
        "summary": {"rest": summary, "observed": as_observed(summary) if is_at_rest else summary},
        "left_out": {"rest": left_out, "observed": left_out_words(preview, stretch)},
    }


def drawing(shelf: Shelf, source: Source, record: Finding) -> Drawing:
    """A group borrows the spectrum of a member that alerted. A spectrum that did not alert is read from its file."""
    if not isinstance(record, Alert):
        try:
            return Drawing(record, source.preview(record, shelf.file(record)))
        except BrokerError as error:
            return Drawing(record, absent=str(error))
    if record.group and not record.preview:
        for wanted in (alert_id(record.spectrum_id, record.model_version), *record.group.alert_ids):
            if isinstance(member := shelf.whole(wanted), Alert) and member.preview:
                return Drawing(member, member.preview)
    return Drawing(record, record.preview)


def _held_id(shelf: Shelf, spectrum_id: str, model_version: str) -> str | None:
    """The address of a spectrum's own record, if the viewer has one."""
    wanted = alert_id(spectrum_id, model_version)
    return wanted if wanted in shelf else None


def _choices(shelf: Shelf) -> dict[str, list[str]]:
    """What each menu of the filters offers."""
    usual = {
        "kind": get_args(Kind),
        "flag": list(Flag),
        "verdict": get_args(Verdict),
        "include": get_args(Purpose)[1:],
        "mark": MARK_CHOICES,
    }
    names = usual.keys() | shelf.values.keys()
    return {name: list(dict.fromkeys([*usual.get(name, ()), *sorted(shelf.values.get(name, ()))])) for name in names}


def _mark(mark: Mark | None) -> dict[str, Any] | None:
    return mark and {"label": mark.label, "note": mark.note, "user": mark.user, "marked_at": mark.marked_at}


def _row(shelf: Shelf, record: Finding) -> dict[str, Any]:
    return {
        "id": finding_id(record),
        "subject": subject(record),
        "kind": record.kind if isinstance(record, Alert) else record.verdict,
        "summary": story(record),
        "spectrum_id": None if group_of(record) else record.spectrum_id,
        "redshift": None if group_of(record) else redshift_of(record),
        "file": shelf.file(record),
        "observed_at": record.observed_at,
        "issued_at": record.issued_at if isinstance(record, Alert) else None,
        "doubtful": bool(record.match and record.match.is_doubtful),
        "p_value": record.p_value,
        "purpose": record.purpose,
    }
