"""`novelty-broker listen`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from broker.cli.kafka import with_connection
from broker.cli.known import with_known
from broker.cli.marks import MarksFile
from broker.cli.options import ExitWhenIdle, option_group
from broker.review import DEFAULT_MARKS
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.cli.lines import Lines
    from broker.known import Known
    from broker.records.filters import Filter, Finding
    from broker.stream.kafka import Connection

DIGEST_SIZE = 1000
"""Bounds what a webhook holds in memory while it waits for a burst to end."""
SORT_SIZE = 10_000
"""A longer backlog is sorted in parts."""

Words = list[str] | None


def _filter_options(
    kind: Annotated[
        Words, Option(metavar="KIND,...", help="Only rare, misfit, emerging, instrument or changed.")
    ] = None,
    looks_like: Annotated[Words, Option(metavar="NAME,...", help="Only these, such as supernova,unexplained.")] = None,
    not_like: Annotated[
        Words, Option(metavar="NAME,...", help="Not these. For a webhook: star,wrong_redshift.")
    ] = None,
    type: Annotated[Words, Option(metavar="TYPE,...", help="Only these types or subtypes, such as Ia,IIn.")] = None,
    min_confidence: Annotated[float | None, Option(metavar="P", help="Only names this sure, from 0 to 1.")] = None,
    population: Annotated[Words, Option(metavar="NAME,...", help="Only these populations of the model.")] = None,
    max_p: Annotated[float | None, Option(metavar="P", help="Only p-values up to this. For a webhook: 0.001.")] = None,
    min_redshift: Annotated[float | None, Option(metavar="Z", help="Only redshifts from this up.")] = None,
    max_redshift: Annotated[float | None, Option(metavar="Z", help="Only redshifts up to this.")] = None,
    from_survey: Annotated[Words, Option(metavar="SURVEY,...", help="Only these surveys.")] = None,
    cone: Annotated[
        str | None, Option(metavar="RA,DEC,RADIUS", help="Only this circle, in degrees or as 150.1,2.2,30arcsec.")
    ] = None,
    feature: Annotated[
        Words, Option(metavar="Å[-Å],...", help="Only features at any of these rest wavelengths or ranges.")
    ] = None,
    flag: Annotated[Words, Option(metavar="FLAG,...", help="Only with one of these quality flags.")] = None,
    not_flag: Annotated[Words, Option(metavar="FLAG,...", help="Only with none of these flags.")] = None,
    verdict: Annotated[
        Words, Option(metavar="VERDICT,...", help="With --scores, only normal, novel, artefact or out_of_scope.")
    ] = None,
    once_per_object: Annotated[bool, Option("--once-per-object", help="Only each object's first record.")] = False,
    include: Annotated[Words, Option(metavar="PURPOSE,...", help="Also show test, injected or rescored.")] = None,
) -> dict[str, Any]:
    """The fields of a Filter, as they were typed."""
    return locals()


@with_connection
@with_known
@option_group("wanted", _filter_options)
def listen(
    connection: "Connection",
    wanted: dict[str, Any],
    known: "Known | None",
    group: Annotated[
        str | None, Option(metavar="NAME", help="Keep your place under this name, and resume from it next time.")
    ] = None,
    from_start: Annotated[bool, Option("--from-start", help="Start at the first alert, as a new group does.")] = False,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Start now, at a time (2026-03-01T18:00, in UTC) or an age (90m, 7d).")
    ] = None,
    rewind: Annotated[bool, Option("--rewind", help="Move a group that has a place to that start.")] = False,
    lag: Annotated[bool, Option("--lag", help="Only print how many records wait for the group, at most.")] = False,
    scores: Annotated[bool, Option("--scores", help="Read every spectrum's score record, not alerts.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print a CSV target list.")] = False,
    webhook: Annotated[
        str | None,
        Option(metavar="URL", help="Post to Slack or its like. The URL is a secret: prefer NOVELTY_BROKER_WEBHOOK."),
    ] = None,
    digest_seconds: Annotated[
        float,
        Option(metavar="SECONDS", min=0, help="A webhook or a sort takes together what arrives within this long."),
    ] = 10,
    sort: Annotated[
        Literal["arrival", "for-you"], Option(help="for-you puts first what is most like your interesting marks.")
    ] = "arrival",
    marks: MarksFile = DEFAULT_MARKS,
    exit_when_idle: ExitWhenIdle = None,
) -> None:
    """Print alerts as they arrive, or post them to a webhook."""
    from broker.cli.lines import Lines
    from broker.records.filters import Filter
    from broker.records.printed import json_line, one_line
    from broker.stream.clients.subscriber import ScoreSubscriber, Subscriber
    from broker.stream.clients.webhook import DEFAULT_MAX_P, DEFAULT_NOT_LIKE, Webhook
    from broker.stream.runtime.signals import stop_on_signals

    if from_start and since:
        raise BrokerError("give --from-start or --since, not both")
    if as_json and as_csv:
        raise BrokerError("give --json or --csv, not both")
    if wanted["verdict"] and not scores:
        raise BrokerError("--verdict needs --scores: every alert is novel")
    if webhook and not group:
        raise BrokerError("a webhook needs --group NAME, so that a restart loses no alert")
    if lag:
        print(_lag(connection, connection.topic("scores" if scores else "alerts"), group))
        return

    given = {name: value for name, value in wanted.items() if value not in (None, [])}
    for_webhooks = {"max_p": DEFAULT_MAX_P, "not_like": None if "looks_like" in given else DEFAULT_NOT_LIKE}
    where = Filter.parse(for_webhooks | given if webhook else given)
    order = _for_you(marks) if sort == "for-you" else None
    stop = stop_on_signals()
    channel = Webhook(webhook, stop) if webhook else None
    start = since or ("beginning" if from_start else None)
    with (ScoreSubscriber if scores else Subscriber)(
        connection,
        group,
        start=start,
        rewind=rewind,
        where=where,
        known=known,
        exit_when_idle=exit_when_idle,
        stop=stop,
    ) as subscriber:
        output = Lines()
        render = _start_csv(output, where, scores) if as_csv else json_line if as_json else one_line
        for arrived in subscriber.batches(DIGEST_SIZE if channel else SORT_SIZE if order else 1, digest_seconds):
            batch: list[Finding] = order(list(arrived)) if order else list(arrived)
            if channel and not channel.send(batch, in_order=bool(order)):
                break
            output.write("\n".join(map(render, batch)))


def _for_you(marks: Path) -> Callable[[list["Finding"]], list["Finding"]]:
    """A sort by the marks. They are read again each time, so that new ones count."""
    from broker.review.marks import MarkFile, read_marks
    from broker.review.taste import for_you

    read_marks(marks)  # A missing file is refused before any alert is read.
    file = MarkFile(marks)
    return lambda batch: [batch[position] for position in for_you(batch, file.read())]


def _start_csv(output: "Lines", where: "Filter", scores: bool) -> Callable[["Finding"], str]:
    """Print the header, and return what makes rows. A list that is being continued keeps its own columns."""
    from broker.records.printed import SCORE_COLUMNS, TARGET_COLUMNS, csv_rows

    columns = list(SCORE_COLUMNS if scores else TARGET_COLUMNS)
    if output.is_empty:
        output.write(",".join(columns))
    elif "spectrum_id" in (header := output.first.split(",")):
        columns = header
    return partial(csv_rows, where=where, columns=columns)


def _lag(connection: "Connection", topic: str, group: str | None) -> int:
    from contextlib import closing

    from broker.stream.kafka.bookmark import Bookmark

    if not group:
        raise BrokerError("--lag needs --group NAME")
    with closing(Bookmark(connection, topic, group)) as bookmark:
        if not (saved := bookmark.saved()):
            raise BrokerError(f"the group {group} has no place in {topic}")
        return sum(bookmark.waiting(saved).values())
