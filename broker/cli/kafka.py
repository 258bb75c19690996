"""The options of every command that talks to Kafka."""

from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from broker.cli.options import Bootstrap, option_group
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.stream.kafka import Connection
    from broker.stream.kafka.history import TopicRange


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
    from broker.stream.kafka.connection import Connection
    from broker.stream.kafka.settings import command_line_settings, pairs

    return Connection(
        bootstrap,
        topic_prefix=topic_prefix,
        topics=pairs(topic or [], "--topic"),
        settings=command_line_settings(kafka_option or []),
        config_file=kafka_config,
    )


with_connection = option_group("connection", _connection)


def _optional_connection(bootstrap: str, **options: Any) -> "Connection | None":
    return _connection(bootstrap, **options) if bootstrap else None


_required, *_others = signature(_connection).parameters.values()
_optional_connection.__signature__ = Signature([_required.replace(default=""), *_others])  # type: ignore[attr-defined]
with_optional_connection = option_group("connection", _optional_connection)
"""The same for a command that can do without Kafka: with no --bootstrap its connection is None."""


def topic_range(
    connection: "Connection | None", since: str | None, until: str | None, *, files: bool
) -> "TopicRange | None":
    """What a command is to read from Kafka. Beside files that takes a time, as --bootstrap may just be in the shell."""
    if files and not (since or until):
        return None
    if connection is None:
        either = "give spectrum files, or --bootstrap to read the spectra topic"
        raise BrokerError("--since and --until need --bootstrap" if since or until else either)
    from broker.stream.kafka.history import TopicRange
    from broker.stream.kafka.times import parse_range

    return TopicRange(connection, *parse_range(since, until))
