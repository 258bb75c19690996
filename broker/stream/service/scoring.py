"""What becomes of each message of a batch."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message
from pydantic import BaseModel

from broker import planting
from broker.detect.changes.compact import compact
from broker.model.frozen import Model
from broker.records.alert import Alert
from broker.records.assessment import Assessment, Verdict
from broker.records.wire import decode, encode
from broker.spectra.spectrum import Spectrum
from broker.stream.kafka.reader import sent_at
from broker.stream.runtime.metrics import ServeMetrics
from broker.support.errors import BrokerError, Cause, Rejection
from broker.support.isolation import isolating

log = logging.getLogger(__name__)

MAX_ERRORS_IN_A_ROW = 100
"""So many unexpected errors, with nothing scored between them, mean that the service is broken and not the spectra."""


class Summary(NamedTuple):
    """What the metrics count of an input."""

    verdict: Verdict = "rejected"
    kind: str | None = None
    population: str | None = None
    looks_like: str | None = None
    flags: tuple[str, ...] = ()
    is_science: bool = False


class Result(NamedTuple):
    """What to publish for an input: a score record or a rejection, and perhaps an alert and an epoch."""

    key: bytes | None = None
    score: bytes | None = None
    rejection: Rejection | None = None
    alert: bytes | None = None
    epoch: bytes | None = None
    summary: Summary = Summary()


class Scorer:
    """Turns each message into its records or its rejection."""

    def __init__(self, alert_rate: float | None, metrics: ServeMetrics) -> None:
        self._alert_rate, self._metrics = alert_rate, metrics
        self._errors_in_a_row = 0

    def results(self, model: Model, batch: list[Message]) -> list[Result]:
        return isolating(partial(self._scored, model), batch, partial(self._failed, model))

    def trial(self, model: Model) -> None:
        """Raise unless a spectrum that is known to be good gets all the way to an alert, in each population."""
        known_good = [Message(value=encode(specimen)) for specimen in model.specimens()]
        failure = f"model {model.version} fails on a spectrum known to be good"
        try:
            self._results(model, known_good, self._alert_rate)
            results = self._results(model, known_good, alert_rate=1)
        except Exception as error:
            raise BrokerError(f"{failure}: {error!r}") from error
        for result in results:
            if not result.alert:
                raise BrokerError(f"{failure}: it cannot alert, and is {result.rejection or result.summary.verdict}")

    def _scored(self, model: Model, messages: list[Message]) -> list[Result]:
        results = self._results(model, messages, self._alert_rate)
        if any(result.score for result in results):
            self._errors_in_a_row = 0
        return results

    def _failed(self, model: Model, message: Message, error: Exception) -> Result:
        """Reject a message that met an unexpected error. If good spectra fail too, the fault is ours: stop."""
        log.error("unexpected error at partition %s, offset %s", message.partition(), message.offset(), exc_info=error)
        self.trial(model)
        self._errors_in_a_row += 1
        if self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
            raise BrokerError(f"{MAX_ERRORS_IN_A_ROW} spectra in a row met an unexpected error: {error!r}") from error
        return Result(rejection=Rejection(Cause.INTERNAL_ERROR, repr(error)))

    def _results(self, model: Model, messages: Sequence[Message], alert_rate: float | None) -> list[Result]:
        with self.timed("decode"):
            inputs = [_decoded(message) for message in messages]
        with self.timed("assess"):
            assessments = iter(model.assess([each for each in inputs if isinstance(each, Spectrum)], alert_rate))
        with self.timed("serialise"):
            return [
                Result(rejection=each) if isinstance(each, Rejection) else _result(each, next(assessments), message)
                for each, message in zip(inputs, messages, strict=True)
            ]

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._metrics.stage_seconds[stage].inc(time.perf_counter() - start)


def rehearse(model: Model) -> None:
    """Name a few strange spectra, so that the first real alert need not wait for kernels to load or compile."""
    host, supernova, rng = model.specimens()[0], planting.held_out_supernovae()[0], np.random.default_rng(0)
    transients = [planting.with_example(host, supernova, strength) for strength in (0.3, 30)]
    with_lines = [planting.plant(host, each, 1, rng) for each in model.manifest.phenomena if each.lines]
    model.assess(transients + with_lines, alert_rate=1)


def _decoded(message: Message) -> Spectrum | Rejection:
    try:
        return decode(message.value())
    except Rejection as rejection:
        return Rejection(rejection.cause, rejection.detail)  # Without the traceback, which holds the parsed message.


def _result(spectrum: Spectrum, assessment: Assessment, message: Message) -> Result:
    key, epoch = assessment.spectrum_id.encode(), compact(spectrum)
    if rejection := assessment.rejection:
        return Result(key, rejection=rejection, epoch=epoch)
    alert = _json(Alert.of(assessment, sent_at(message))) if assessment.verdict == "novel" else None
    summary = Summary(
        assessment.verdict,
        assessment.kind,
        assessment.population,
        assessment.looks_like,
        tuple(assessment.flags),
        is_science=assessment.purpose == "science",
    )
    return Result(key, _json(assessment), alert=alert, epoch=epoch, summary=summary)


def _json(record: BaseModel) -> bytes:
    return record.__pydantic_serializer__.to_json(record)
