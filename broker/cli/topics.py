"""`novelty-broker topics`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from broker.cli.kafka import with_connection

if TYPE_CHECKING:
    from broker.stream.kafka import Connection

topics = Typer(no_args_is_help=True, help="Set up Kafka's topics.")


@topics.command()
@with_connection
def create(
    connection: "Connection",
    partitions: Annotated[
        int, Option(min=1, help="Partitions of the input: the most instances that can share it.")
    ] = 12,
    replication: Annotated[
        int | None, Option(min=1, help="Copies of each message. Default: 3, or the number of nodes if fewer.")
    ] = None,
    retention_days: Annotated[
        float, Option(min=0.01, help="How long spectra stay. Results stay 30 days or more, alerts and epochs for good.")
    ] = 7,
) -> None:
    """Create the topics. One that exists is checked, and loses any default of Kafka's that could lose messages."""
    from broker.stream.kafka.topics import create_topics

    for name, count, created in create_topics(connection, partitions, replication, retention_days):
        print(f"{name}: {'created' if created else 'exists'}, {count} partition{'s' * (count > 1)}")
