"""`novelty-broker watch`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.kafka import with_connection
from broker.cli.options import DEFAULT_REGISTRY, ExitWhenIdle, MetricsHost, MetricsPort, RegistryUrl
from broker.cli.running import run_with_metrics
from broker.stream.runtime.signals import stop_on_signals

if TYPE_CHECKING:
    from broker.stream.kafka import Connection


@with_connection
def watch(
    connection: "Connection",
    registry: RegistryUrl = DEFAULT_REGISTRY,
    window: Annotated[
        int | None,
        Option(metavar="N", min=1_000, max=100_000, help="How many objects to look back over. Default: 8,000."),
    ] = None,
    watch_group: Annotated[
        str | None,
        Option(metavar="NAME", help="The consumer group that keeps its place. Default: novelty-broker-watch."),
    ] = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
    exit_when_idle: ExitWhenIdle = None,
) -> None:
    """Find new families and instrument faults in the stream. It reads the scores that serve writes."""
    stop = stop_on_signals()  # Before the slow imports, so that an early signal is a clean stop too.

    from broker.detect.groups.window import DEFAULT_WINDOW
    from broker.stream.watch import Watch

    watcher = Watch(
        connection,
        registry,
        window=window or DEFAULT_WINDOW,
        group=watch_group,
        exit_when_idle=exit_when_idle,
        stop=stop,
    )
    run_with_metrics(watcher, metrics_host, metrics_port)
