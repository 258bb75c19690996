"""Sending spectra to the broker."""

import weakref
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from broker.records.wire import encode
from broker.spectra.spectrum import Spectrum
from broker.stream.kafka.connection import ANY_PARTITION, Connection, Role, produce
from broker.stream.kafka.trouble import explain
from broker.support.errors import BrokerError

DELIVERY_SECONDS = 120
"""How long a spectrum is retried: enough to ride out a restart of Kafka."""


class DeliveryError(BrokerError):
    """Kafka did not confirm some spectra. Those in `spectrum_ids` need sending again."""

    def __init__(self, spectrum_ids: list[str], cause: str) -> None:
        super().__init__(spectrum_ids, cause)
        self.spectrum_ids = spectrum_ids

    def __str__(self) -> str:
        return f"{len(self.spectrum_ids):,} not delivered, starting with {self.spectrum_ids[0]}: {self.args[1]}"


class Publisher:
    """Sends spectra in the background. Leaving the `with` block, or `flush`, confirms their delivery or raises."""

    role: Role = "spectra"
    partition = ANY_PARTITION

    def __init__(self, bootstrap: str | Connection) -> None:
        self._connection = Connection.of(bootstrap)
        self._topic = self._connection.topic(self.role)
        self._connection.check(self._topic, writing=True)
        failures: list[tuple[KafkaError, bytes | None]] = []
        self._failures = failures

        def failed(error: KafkaError, message: Message) -> None:
            failures.append((error, message.key()))

        self._producer = self._connection.producer(
            {"message.timeout.ms": DELIVERY_SECONDS * 1000}, {"on_delivery": failed, "delivery.report.only.error": True}
        )
        # A script that forgets the `with` block still gets its last spectra out.
        self._at_exit = weakref.finalize(self, _drain, self._producer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._at_exit.detach()
        if kind is not KeyboardInterrupt:
            self.flush()

    def send(self, spectrum: Spectrum) -> None:
        """Queue a spectrum, waiting if the queue is full. Raises DeliveryError once an earlier one has failed."""
        self.send_encoded(spectrum.spectrum_id.encode(), encode(spectrum))

    def send_encoded(self, key: bytes | None, payload: bytes | None) -> None:
        """Queue a message that is already in the wire format."""
        try:
            produce(self._producer, self._topic, key, payload, partition=self.partition)
        except KafkaException as error:
            self._failures.append((error.args[0], key))
        self._producer.poll(0)
        if self._failures:
            self.flush()

    def flush(self) -> None:
        """Wait until Kafka has confirmed everything sent so far, or raise DeliveryError."""
        _drain(self._producer)
        if self._failures:
            cause = explain(self._failures[0][0], self._connection.bootstrap, self._topic)
            spectrum_ids = [(key or b"").decode(errors="replace") for _, key in self._failures]
            self._failures.clear()
            raise DeliveryError(spectrum_ids, str(cause))

    def abandon(self) -> None:
        """Give up on what Kafka has not confirmed, so that a waiting `flush` raises. Any thread may call this."""
        self._producer.purge(blocking=False)


def _drain(producer: Producer) -> None:
    while producer.flush(0.2):  # In short waits, so that Ctrl-C is heard.
        pass
