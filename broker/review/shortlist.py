"""Targets as one page that can be sent: it needs no server, no script and no other file."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib.resources import files

from broker.records.filters import Finding, group_of
from broker.records.preview import Preview
from broker.records.printed import doubt
from broker.review.findings import story
from broker.review.sky import sky_links
from broker.review.targets import Target, target_list
from broker.support.errors import BrokerError
from broker.support.extras import needs_extra

MOST_PLOTS = 100
"""Each takes about a tenth of a second and 100 kB."""


def shortlist_page(targets: Sequence[Target], preview_of: Callable[[Finding], Preview | None]) -> str:
    """A table of all the targets, then a plot of each that has a record of its own."""
    with needs_extra("view"):
        from jinja2 import Environment, StrictUndefined
    if (plots := sum(not group_of(target.record) for target in targets)) > MOST_PLOTS:
        raise BrokerError(
            f"a shortlist holds {MOST_PLOTS} plots at most, and {plots:,} were chosen: choose fewer, or a CSV"
        )
    entries = [
        {
            "row": target.row,
            "mark": target.mark,
            "doubt": doubt(target.record),
            "story": story(target.record),
            "group": group_of(target.record),
            "links": sky_links(target.object),
            "plot": None if group_of(target.record) else _picture(target.record, preview_of(target.record)),
        }
        for target in targets
    ]
    template = (files("broker.review") / "shortlist.html").read_text("utf-8")
    return (
        Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        .from_string(template)
        .render(entries=entries, csv=_data_url("text/csv", target_list(targets).encode()), made=datetime.now(UTC))
    )


def _picture(record: Finding, preview: Preview | None) -> str | None:
    if not preview or not preview.has_flux:
        return None
    return _data_url("image/svg+xml", record.plot(preview, titled=False).image("svg"))


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
