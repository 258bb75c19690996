"""`novelty-broker track`."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from heapq import nsmallest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.console import note
from broker.cli.kafka import with_optional_connection
from broker.cli.options import DEFAULT_REGISTRY, ExitWhenIdle, MetricsHost, MetricsPort, OptionalPaths, RegistryUrl
from broker.cli.reading import Refusals, keep_inputs_safe, map_files, reads_files
from broker.cli.running import run_with_metrics
from broker.cli.starter import registry_or_starter
from broker.stream.runtime.signals import stop_on_signals
from broker.support.errors import BrokerError, Rejection
from broker.support.text import printable, tally

if TYPE_CHECKING:
    from broker.batch.changes import ChangeRow, EncodedEpoch
    from broker.spectra.readers.options import ReadOptions
    from broker.stream.kafka import Connection

_OUTCOMES = {
    "first": "with no earlier one",
    "compared": "compared",
    "not_comparable": "not comparable",
    "repeat": "of an observation already seen",
}


@with_optional_connection
@reads_files
def track(
    connection: "Connection | None",
    reading: "ReadOptions",
    paths: OptionalPaths = None,
    registry: RegistryUrl = DEFAULT_REGISTRY,
    alert_rate: Annotated[
        float | None, Option(min=0, max=1, help="Share of ordinary repeats that alert. Default: the model's own.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(dir_okay=False, help="For files: write each comparison to a .csv, .parquet, .fits or .jsonl file."),
    ] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="For files: how many of the changes to print.")] = 10,
    archive: Annotated[
        bool, Option("--archive", help="Send the files to Kafka as history, which raises no alerts.")
    ] = False,
    index: Annotated[
        Path | None, Option(dir_okay=False, metavar="FILE", help="The SQLite index. Default: in ~/.cache.")
    ] = None,
    track_group: Annotated[
        str | None,
        Option(metavar="NAME", help="The consumer group that keeps its place. Default: novelty-broker-track."),
    ] = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
    exit_when_idle: ExitWhenIdle = None,
) -> None:
    """Find objects that have changed, in files or in the stream. Each is compared with its earlier spectra."""
    if archive:
        if not (paths and connection):
            raise BrokerError("--archive needs spectrum files, and --bootstrap")
        return _load_archive(connection, paths, reading)
    if paths:
        return _track_files(paths, reading, registry, alert_rate, output, top)
    if connection is None or output:
        raise BrokerError("give spectrum files" + (" for --output" if output else ", or --bootstrap for the stream"))

    stop = stop_on_signals()  # Before the slow imports, so that an early signal is a clean stop too.

    from broker.stream.track import Track

    tracker = Track(
        connection,
        registry,
        index=index,
        alert_rate=alert_rate,
        group=track_group,
        exit_when_idle=exit_when_idle,
        stop=stop,
    )
    return run_with_metrics(tracker, metrics_host, metrics_port)


def _epochs(
    paths: list[Path], reading: "ReadOptions", *, archived: bool = False, leave_out: Path | None = None
) -> Iterator[tuple[str, "EncodedEpoch"]]:
    from broker.batch.changes import compact_chunk

    refusals, count = Refusals(), 0
    for chunk in map_files(partial(compact_chunk, archived=archived), paths, reading, "Reading", leave_out=leave_out):
        for source, epoch in chunk:
            if isinstance(epoch, Rejection):
                refusals.add(source, epoch)
            else:
                count += 1
                yield source, epoch
    refusals.report()
    if not count:
        raise BrokerError("no spectrum could be read")


def _load_archive(connection: "Connection", paths: list[Path], reading: "ReadOptions") -> None:
    from broker.stream.track import Archive

    count = 0
    with Archive(connection) as history:
        for _, epoch in _epochs(paths, reading, archived=True):
            history.send_encoded(epoch.spectrum_id.encode(), epoch.message)
            count += 1
    note(f"Sent {count:,} spectra to {connection.topic('epochs')} as history.")


def _track_files(
    paths: list[Path], reading: "ReadOptions", registry: str, alert_rate: float | None, output: Path | None, top: int
) -> None:
    from broker.batch.changes import CHANGES, FileTracker
    from broker.batch.writers import write_rows
    from broker.model.store.registry import Registry
    from broker.records.printed import one_line
    from broker.stream.track.tracker import judge_of

    if output:
        keep_inputs_safe(output, paths, reading)
    model = Registry(registry_or_starter(registry)).load()
    tracker = FileTracker(judge_of(model, alert_rate), model.version)
    strongest: list[ChangeRow] = []
    changed = 0

    def rows() -> Iterator["ChangeRow"]:
        nonlocal strongest, changed
        for row in tracker.rows(_epochs(paths, reading, leave_out=output)):
            if row.alert:
                changed += 1
                strongest = nsmallest(top, [*strongest, row], key=lambda each: each.assessment.p_value or 0)
            yield row

    if output:
        write_rows(output, rows(), CHANGES)
    else:
        deque(rows(), maxlen=0)
    for row in strongest:
        if row.alert:
            print(one_line(row.alert), printable(f"    {row.pair['earlier_source']} -> {row.source}"), sep="\n")
    counts = tally((_OUTCOMES[outcome], count) for outcome, count in tracker.outcomes.most_common())
    note(f"Spectra: {counts}. Changed: {changed:,}." + (f" Wrote {output}." if output else ""))
    if tracker.outcomes.keys() == {"first"}:
        note("No object was seen twice. Objects are matched by object_id, or by ra and dec, which --catalog can give.")
