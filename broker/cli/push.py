"""`novelty-broker push`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from broker.cli.console import note
from broker.cli.kafka import with_connection
from broker.cli.options import Paths
from broker.cli.reading import Refusals, map_files, reads_files
from broker.support.errors import BrokerError, Rejection

if TYPE_CHECKING:
    from broker.spectra.readers.options import ReadOptions
    from broker.spectra.readers.walk import Chunk
    from broker.stream.kafka import Connection


@with_connection
@reads_files
def push(
    paths: Paths,
    connection: "Connection",
    reading: "ReadOptions",
    purpose: Annotated[
        Literal["science", "test", "injected", "rescored"],
        Option(help="Marks the spectra from end to end. Subscribers see only science unless they ask for more."),
    ] = "science",
) -> None:
    """Send spectrum files to the broker, and wait until Kafka has confirmed them."""
    from broker.stream.clients.publisher import Publisher

    refusals, sent, without_redshift = Refusals(), 0, 0
    with Publisher(connection) as publisher:
        for messages, lacking in map_files(partial(_encoded, purpose=purpose), paths, reading, "Pushing"):
            without_redshift += lacking
            for source, message in messages:
                if isinstance(message, Rejection):
                    refusals.add(source, message)
                else:
                    publisher.send_encoded(*message)
                    sent += 1
    refusals.report()
    if without_redshift:
        note(f"No redshift for {without_redshift:,} of them, so serve will reject those: give --redshift or --catalog.")
    if not sent:
        raise BrokerError("no spectrum could be read")
    print(f"Sent {sent:,} {'spectrum' if sent == 1 else 'spectra'} to the topic {connection.topic('spectra')}.")


def _encoded(chunk: "Chunk", purpose: str) -> tuple[list[tuple[str, tuple[bytes, bytes] | Rejection]], int]:
    """The key and value of each input's message, and how many of the spectra have no redshift."""
    from broker.records.wire import encode

    inputs = list(chunk.read())
    return [
        (source, item)
        if isinstance(item, Rejection)
        else (source, (item.spectrum_id.encode(), encode(item.model_copy(update={"purpose": purpose}))))
        for source, item in inputs
    ], sum(not isinstance(item, Rejection) and not item.has_redshift for _, item in inputs)
