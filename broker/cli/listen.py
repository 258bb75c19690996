"""`novelty-broker listen`."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.kafka import with_connection
from broker.cli.options import ExitWhenIdle
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.records.filters import Finding
    from broker.stream.kafka import Connection

DIGEST_SIZE = 1000
"""Bounds what a webhook holds in memory while it waits for a burst to end."""

Words = list[str] | None


@with_connection
def listen(
    connection: "Connection",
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
    kind: Annotated[Words, Option(metavar="KIND,...", help="Only rare, misfit, emerging or instrument.")] = None,
    max_p: Annotated[float | None, Option(metavar="P", help="Only p-values up to this. For a webhook: 0.001.")] = None,
    min_redshift: Annotated[float | None, Option(metavar="Z", help="Only redshifts from this up.")] = None,
    max_redshift: Annotated[float | None, Option(metavar="Z", help="Only redshifts up to this.")] = None,
    from_survey: Annotated[Words, Option(metavar="SURVEY,...", help="Only these surveys.")] = None,
    cone: Annotated[
        str | None, Option(metavar="RA,DEC,RADIUS", help="Only this circle, in degrees or as 150.1,2.2,30arcsec.")
    ] = None,
    feature: Annotated[
        str | None, Option(metavar="Å[-Å]", help="Only features at this rest wavelength, or in this range.")
    ] = None,
    flag: Annotated[Words, Option(metavar="FLAG,...", help="Only with one of these quality flags.")] = None,
    verdict: Annotated[
        Words, Option(metavar="VERDICT,...", help="With --scores, only normal, novel, artefact or out_of_scope.")
    ] = None,
    once_per_object: Annotated[bool, Option("--once-per-object", help="Only each object's first record.")] = False,
    include: Annotated[Words, Option(metavar="PURPOSE,...", help="Also show test, injected or rescored.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print a CSV target list.")] = False,
    webhook: Annotated[
        str | None,
        Option(metavar="URL", help="Post to Slack or its like. The URL is a secret: prefer NOVELTY_BROKER_WEBHOOK."),
    ] = None,
    digest_seconds: Annotated[
        float, Option(metavar="SECONDS", min=0, help="A webhook joins what arrives within this long in one message.")
    ] = 10,
    exit_when_idle: ExitWhenIdle = None,
) -> None:
    """Print alerts as they arrive, or post them to a webhook."""
    from broker.records.filters import Filter
    from broker.stream.clients.subscriber import ScoreSubscriber, Subscriber
    from broker.stream.clients.webhook import DEFAULT_MAX_P, Webhook
    from broker.stream.runtime.signals import stop_on_signals

    if from_start and since:
        raise BrokerError("give --from-start or --since, not both")
    if as_json and as_csv:
        raise BrokerError("give --json or --csv, not both")
    if verdict and not scores:
        raise BrokerError("--verdict needs --scores: every alert is novel")
    if webhook and not group:
        raise BrokerError("a webhook needs --group NAME, so that a restart loses no alert")
    if lag:
        print(_lag(connection, connection.topic("scores" if scores else "alerts"), group))
        return

    where = Filter.parse(
        {
            "kind": kind,
            "max_p": DEFAULT_MAX_P if webhook and max_p is None else max_p,
            "min_redshift": min_redshift,
            "max_redshift": max_redshift,
            "from_survey": from_survey,
            "cone": cone,
            "feature": feature,
            "flag": flag,
            "verdict": verdict,
            "once_per_object": once_per_object,
            "include": include,
        }
    )
    stop = stop_on_signals()
    channel = Webhook(webhook, stop) if webhook else None
    start = since or ("beginning" if from_start else None)
    with (ScoreSubscriber if scores else Subscriber)(
        connection, group, start=start, rewind=rewind, where=where, exit_when_idle=exit_when_idle, stop=stop
    ) as subscriber:
        if as_csv:
            _print_header(scores)
        for batch in subscriber.batches(DIGEST_SIZE, digest_seconds) if channel else subscriber.batches(1):
            if channel and not channel.send(batch):
                break
            _print(batch, as_json, as_csv)


def _print(records: Iterable["Finding"], as_json: bool, as_csv: bool) -> None:
    from broker.records.printed import csv_rows, json_line, one_line

    render = json_line if as_json else csv_rows if as_csv else one_line
    # Flushed, because a record counts as delivered once this returns.
    print(*map(render, records), sep="\n", flush=True)


def _print_header(scores: bool) -> None:
    import os

    from broker.records.printed import SCORE_COLUMNS, TARGET_COLUMNS

    # A resumed list that is appended to its file has its header already.
    if not (sys.stdout.seekable() and os.fstat(sys.stdout.fileno()).st_size):
        print(",".join(SCORE_COLUMNS if scores else TARGET_COLUMNS), flush=True)


def _lag(connection: "Connection", topic: str, group: str | None) -> int:
    from contextlib import closing

    from broker.stream.kafka.bookmark import Bookmark

    if not group:
        raise BrokerError("--lag needs --group NAME")
    with closing(Bookmark(connection, topic, group)) as bookmark:
        if not (saved := bookmark.saved()):
            raise BrokerError(f"the group {group} has no place in {topic}")
        return sum(bookmark.waiting(saved).values())
