"""What the page asks of the server. Each answer is made from the shelf and the request's query."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic_core import to_json

from broker.records.alert import Alert, Kind, alert_id
from broker.records.assessment import Flag
from broker.records.filters import Filter
from broker.records.printed import TARGET_COLUMNS, csv_rows, subject
from broker.spectra import lines
from broker.view.shelf import Shelf

Query = Mapping[str, str]


def vocabulary() -> dict[str, Any]:
    """The choices for the filters, and the known lines, those most worth naming first."""
    # Of two neighbours, a Balmer line wins over a forbidden one, and else the redder, as in [O III] and [N II].
    strong = sorted(lines.STRONG_EMISSION, key=lambda line: (line.name.startswith("["), -line.wavelength))
    ranked = (*strong, *lines.ABSORPTION, *lines.WEAK_EMISSION)
    named = [
        {**line._asdict(), "weak": line in lines.WEAK_EMISSION and line not in lines.ABSORPTION} for line in ranked
    ]
    return {"kinds": get_args(Kind), "flags": list(Flag), "lines": named}


def listing(shelf: Shelf, query: Query) -> dict[str, Any]:
    """The rows that the page lacks, and the order in which to show those that pass its filter.

    The page says how many rows it has of which epoch. It is sent the order only if it asks, or if there is news.
    """
    with shelf.lock:
        has = query.get("has", "")
        first = int(has) if has.isdecimal() and query.get("epoch") == shelf.epoch else 0
        answer = {"epoch": shelf.epoch, "rows": [_row(shelf.brief(number)) for number in range(first, len(shelf))]}
        if answer["rows"] or first == 0 or "select" in query:
            return answer | {"order": _selection(shelf, query), "suspects": shelf.suspects()}
        return answer


def detail(shelf: Shelf, wanted: str) -> dict[str, Any]:
    """One alert, whole. A group without a preview of its own borrows that of a member."""
    alert = shelf.whole(wanted)
    members = alert.group.members if alert.group else []
    member_alerts = [alert_id(member.spectrum_id, alert.model_version) for member in members]
    shown = alert
    if alert.group and not alert.preview:
        candidates = (alert_id(alert.spectrum_id, alert.model_version), *alert.group.alert_ids)
        shown = next((shelf.whole(each) for each in candidates if each in shelf), alert)
    return {
        "alert": alert.model_dump(exclude={"preview", "metadata"}),
        "spectrum": shown.preview and shown.model_dump(include={"spectrum_id", "redshift", "preview"}),
        "member_alerts": [each if each in shelf else None for each in member_alerts],
        # As text, because JavaScript rounds large integers.
        "metadata": [(k, v if isinstance(v, str) else to_json(v).decode()) for k, v in alert.metadata.items()],
    }


def target_list(shelf: Shelf, query: Query) -> str:
    """The filtered list, as `listen --csv` would print it."""
    with shelf.lock:
        rows = [csv_rows(shelf.brief(number)) for number in _selection(shelf, query)]
    return "\n".join([",".join(TARGET_COLUMNS), *rows, ""])


def _selection(shelf: Shelf, query: Query) -> list[int]:
    where = Filter.parse({name: query[name] for name in query.keys() & Filter.model_fields.keys()})
    return shelf.select(where, query.get("sort") or "p_value")


def _row(alert: Alert) -> dict[str, Any]:
    row = {name: getattr(alert, name) for name in ("alert_id", "kind", "p_value", "summary", "purpose")}
    return row | {"subject": subject(alert), "redshift": None if alert.group else alert.redshift}
