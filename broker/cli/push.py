"""`novelty-broker push`."""

import time
from functools import partial
from threading import Event, Thread
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from broker.cli.kafka import with_connection
from broker.cli.options import Paths
from broker.cli.reading import Refusals, map_files, reads_files
from broker.support.errors import BrokerError, Rejection

if TYPE_CHECKING:
    from broker.spectra.readers.options import ReadOptions
    from broker.spectra.readers.walk import Chunk
    from broker.stream.clients.publisher import Publisher
    from broker.stream.kafka import Connection

CONFIRM_SECONDS = 10
"""How long an interrupted push waits for Kafka to confirm what is on its way."""
INTERRUPTED = 130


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
    skip: Annotated[
        int, Option(metavar="N", min=0, help="Leave out the first N spectra, to finish a push that was cut short.")
    ] = 0,
) -> None:
    """Send spectrum files to the broker. It waits until Kafka has confirmed them."""
    from broker.stream.clients.publisher import Publisher
    from broker.stream.runtime.signals import stop_on_signals

    refusals, topic = Refusals(), connection.topic("spectra")
    with Publisher(connection) as publisher, _Sending(publisher, skip, stop := stop_on_signals()) as sending:
        for messages in map_files(partial(_encoded, purpose=purpose), paths, reading, "Pushing"):
            for source, message in messages:
                if stop.is_set():
                    raise Exit(INTERRUPTED)
                if isinstance(message, Rejection):
                    refusals.add(source, message)
                else:
                    sending.send(*message)
    refusals.report()
    if not sending.seen:
        raise BrokerError("no spectrum could be read")
    print(f"Sent {_spectra(len(sending.sent))} to the topic {topic}.")


class _Sending:
    """If the block is cut short for any reason, this says what Kafka confirmed and how to send the rest."""

    def __init__(self, publisher: "Publisher", skip: int, stop: Event) -> None:
        self._publisher, self._skip, self._stop = publisher, skip, stop
        self.seen = 0
        self.sent: list[bytes] = []

    def __enter__(self) -> "_Sending":
        Thread(target=self._abandon_after_stop, daemon=True).start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        from broker.stream.clients.publisher import DeliveryError

        try:
            self._publisher.flush()
        except DeliveryError as failure:
            self._report(failure.spectrum_ids)
            raise
        if error and (self.sent or self._stop.is_set()):
            self._report(error.spectrum_ids if isinstance(error, DeliveryError) else [])

    def send(self, key: bytes, value: bytes) -> None:
        self.seen += 1
        if self.seen > self._skip:
            self.sent.append(key)
            self._publisher.send_encoded(key, value)

    def _report(self, unconfirmed: list[str]) -> None:
        keys = {name.encode() for name in unconfirmed}
        unbroken = next((number for number, key in enumerate(self.sent) if key in keys), len(self.sent))
        print(f"Stopped early. Kafka confirmed {_spectra(len(self.sent) - len(unconfirmed))}.")
        print(f"To send the rest, run the same command with --skip {self._skip + unbroken}.")

    def _abandon_after_stop(self) -> None:
        self._stop.wait()
        time.sleep(CONFIRM_SECONDS)
        while True:  # A send that was waiting for room may still queue its message.
            self._publisher.abandon()
            time.sleep(0.5)


def _spectra(count: int) -> str:
    return f"{count:,} {'spectrum' if count == 1 else 'spectra'}"


def _encoded(chunk: "Chunk", purpose: str) -> list[tuple[str, tuple[bytes, bytes] | Rejection]]:
    """The key and value of each input's message."""
    from broker.records.wire import encode

    return [
        (source, item)
        if isinstance(item, Rejection)
        else (source, (item.spectrum_id.encode(), encode(item.model_copy(update={"purpose": purpose}))))
        for source, item in chunk.read()
    ]
