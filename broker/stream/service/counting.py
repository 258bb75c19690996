"""Adding a committed batch to the metrics."""

import time
from collections import Counter
from typing import get_args

from confluent_kafka import Message

from broker.model import forgiving
from broker.model.frozen import Model
from broker.records.assessment import Flag, Verdict
from broker.stream.runtime.metrics import ServeMetrics
from broker.stream.service.scoring import Result, Summary


def start_at_zero(metrics: ServeMetrics, model: Model) -> None:
    """Make a model's series before their first event, which `rate` would otherwise miss."""
    for name in (*model.populations, *forgiving.NAMES):
        metrics.population_expected_alerts.labels(name)
        for verdict in set(get_args(Verdict)) - {"rejected"}:
            metrics.population_inputs.labels(name, verdict)
        for looks_like in model.phenomena_names:
            metrics.named_alerts.labels(name, looks_like)


def count_batch(metrics: ServeMetrics, batch: list[Message], results: list[Result], alert_rate: float) -> None:
    now = time.time()
    metrics.alert_rate.set(alert_rate)
    for message, result in zip(batch, results, strict=True):
        if (milliseconds := message.timestamp()[1]) > 0:
            metrics.latency.observe(max(0, now - milliseconds / 1000))
        if result.rejection:
            metrics.rejections[result.rejection.cause].inc()
    for summary, count in Counter(result.summary for result in results).items():
        _count_alike(metrics, summary, count, alert_rate)


def _count_alike(metrics: ServeMetrics, summary: Summary, count: int, alert_rate: float) -> None:
    metrics.inputs[summary.verdict].inc(count)
    if summary.population:
        metrics.population_inputs.labels(summary.population, summary.verdict).inc(count)
    for flag in summary.flags:
        metrics.artefacts[flag].inc(count)
    if summary.verdict not in ("normal", "novel"):
        metrics.unjudged["no_signal" if Flag.NO_SIGNAL in summary.flags else summary.verdict].inc(count)
    elif summary.is_science:  # A rehearsal must not look like a storm of alerts.
        metrics.expected_alerts.inc(alert_rate * count)
        metrics.population_expected_alerts.labels(summary.population).inc(alert_rate * count)
        if summary.verdict == "novel" and summary.kind:
            metrics.alerts[summary.kind].inc(count)
            metrics.named_alerts.labels(summary.population, summary.looks_like or "unexplained").inc(count)
