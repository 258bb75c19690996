"""`novelty-broker serve`."""

import gc
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.kafka import with_connection
from broker.cli.options import (
    DEFAULT_REGISTRY,
    AlertRate,
    ExitWhenIdle,
    FamiliarOnly,
    MetricsHost,
    MetricsPort,
    RegistryUrl,
    ServeGroup,
)
from broker.cli.running import run_with_metrics
from broker.stream.runtime.signals import stop_on_signals

if TYPE_CHECKING:
    from broker.stream.kafka import Connection


@with_connection
def serve(
    connection: "Connection",
    registry: RegistryUrl = DEFAULT_REGISTRY,
    model_version: Annotated[
        str | None, Option(metavar="VERSION", help="Stay on this version. Default: follow promote and rollback.")
    ] = None,
    registry_interval: Annotated[
        float, Option(metavar="SECONDS", min=0.1, help="How often to ask the registry for its current version.")
    ] = 5,
    alert_rate: AlertRate = None,
    familiar_only: FamiliarOnly = False,
    serve_group: ServeGroup = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
    exit_when_idle: ExitWhenIdle = None,
) -> None:
    """Score the stream of spectra and publish alerts. Start more instances to share the work."""
    stop = stop_on_signals()  # Before the slow imports, so that an early signal is a clean stop too.

    from broker.stream.service import Service

    service = Service(
        connection,
        registry,
        model_version=model_version,
        alert_rate=alert_rate,
        familiar_only=familiar_only,
        group=serve_group,
        exit_when_idle=exit_when_idle,
        registry_interval=registry_interval,
        stop=stop,
    )
    gc.set_threshold(10_000)  # A batch makes thousands of objects, and frees them without the collector's help.
    run_with_metrics(service, metrics_host, metrics_port)
