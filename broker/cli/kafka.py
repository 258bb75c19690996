"""The options of every command that talks to Kafka."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from broker.cli.options import Bootstrap

if TYPE_CHECKING:
    from broker.stream.kafka import Connection


def _connection(
    bootstrap: Bootstrap,
    topic_prefix: Annotated[str, Option(help="Goes before the default names of topics and groups.")] = "",
    topic: Annotated[
        list[str] | None, Option(metavar="ROLE=NAME", help="Another name for one topic, such as spectra=desi.coadds.")
    ] = None,
    kafka_option: Annotated[
        list[str] | None,
        Option("--kafka-option", "-X", metavar="NAME=VALUE", help="Any librdkafka setting. May be repeated."),
    ] = None,
    kafka_config: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A file of librdkafka settings, NAME=VALUE on each line.")
    ] = None,
) -> "Connection":
    from broker.stream.kafka import Connection, command_line_settings, pairs

    return Connection(
        bootstrap,
        topic_prefix=topic_prefix,
        topics=pairs(topic or [], "--topic"),
        settings=command_line_settings(kafka_option or []),
        config_file=kafka_config,
    )


def with_connection(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above in place of its `connection` parameter."""
    shared = inspect.signature(_connection).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "connection"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @wraps(command)
    def connected(**options: Any) -> None:
        connection = _connection(**{name: options.pop(name) for name in shared})
        command(connection=connection, **options)

    connected.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    connected.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return connected
