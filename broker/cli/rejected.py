"""`novelty-broker rejected`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from broker.cli.console import note
from broker.cli.kafka import with_connection
from broker.cli.options import Since, Until, option_group
from broker.support.errors import Cause
from broker.support.text import printable, tally

if TYPE_CHECKING:
    from broker.stream.kafka import Connection
    from broker.stream.rejected.replay import RejectedFilter

rejected = Typer(no_args_is_help=True, help="See the inputs that could not be scored, and send them again.")


def _filter(
    reason: Annotated[
        list[str] | None, Option(metavar="REASON,...", help=f"Only these reasons, such as {', '.join(Cause)}.")
    ] = None,
    since: Since = None,
    until: Until = None,
) -> "RejectedFilter":
    from broker.records.filter_values import words
    from broker.stream.kafka.times import parse_range
    from broker.stream.rejected.replay import RejectedFilter

    reasons = words(reason)
    for unknown in sorted(reasons - set(Cause)):
        note(f"This release never gives the reason {unknown}. It gives {', '.join(Cause)}.")
    return RejectedFilter(reasons, *parse_range(since, until))


with_filter = option_group("wanted", _filter)


@rejected.command("list")
@with_connection
@with_filter
def list_rejected(
    connection: "Connection",
    wanted: "RejectedFilter",
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print each rejected input: when, which, from where and why."""
    import json
    from collections import Counter

    from broker.stream.rejected.replay import read_rejected

    counts: Counter[str] = Counter()
    for entry, _ in read_rejected(connection, wanted):
        counts[entry.reason] += 1
        origin = f"{entry.origin_topic}/{entry.origin_partition}/{entry.origin_offset}"
        line = f"{entry.rejected_at:%F %T}  {entry.spectrum_id or '-'}  {origin}  {entry.reason}: {entry.detail}"
        print(json.dumps(entry.model_dump(mode="json")) if as_json else printable(line))
    note(f"{counts.total():,} rejected: {tally(counts.most_common())}." if counts else "No rejected inputs match.")


@rejected.command("replay")
@with_connection
@with_filter
def replay_rejected(connection: "Connection", wanted: "RejectedFilter") -> None:
    """Send rejected inputs again, unchanged. Those that have been scored since are left out."""
    from broker.stream.rejected.replay import replay

    fates = replay(connection, wanted)
    print(tally(({"sent again": 0} | fates).items()))
