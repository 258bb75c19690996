"""Every metric, declared once. `make generated` writes docs/metrics.md from these declarations.

A label takes its values from this code or from the model, so that no sender can multiply the series.
"""

from collections.abc import Iterable
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

from broker.records.assessment import Flag, Verdict
from broker.stream.kafka.trouble import TroubleKind
from broker.support.errors import Cause

PREFIX = "novelty_broker"
LATENCY_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Counters(dict[str, Counter]):
    """A counter for each value of a label. Those named here start at zero, so that `rate` sees the first event."""

    def __init__(self, family: Counter, values: Iterable[str]) -> None:
        super().__init__({value: family.labels(value) for value in values})
        self._family = family

    def __missing__(self, value: str) -> Counter:
        return self.setdefault(value, self._family.labels(value))


class Metrics:
    """What every long-running command reports."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.label_names: dict[str, tuple[str, ...]] = {}
        """Of each gauge and counter, for the manual."""
        ProcessCollector(registry=self.registry)
        self.ready = self.gauge("ready", "1 while the instance has a model and its place in the consumer group.")
        self.lag = self.gauge("lag_messages", "Messages that wait in this instance's partitions.")
        self.last_commit = self.gauge(
            "last_commit_timestamp_seconds",
            "When a transaction was last committed. Heartbeats keep it fresh when idle.",
        )
        self.transactions = self.counters(
            "transactions", "Kafka transactions. An aborted one is redone.", "outcome", ["committed", "aborted"]
        )
        self.troubles = self.counters(
            "kafka_errors",
            "Trouble with Kafka. data_expired means that retention deleted messages before they were read.",
            "kind",
            get_args(TroubleKind),
        )
        self.topic_missing = self.gauge(
            "topic_missing", "1 while the instance runs without this topic. Its log says what to do.", "role"
        )
        self.model = Info("model", "The model in use, in the label version.", namespace=PREFIX, registry=self.registry)
        self.model_created = self.gauge(
            "model_created_timestamp_seconds", "When the model in use was trained. Its age is time() minus this."
        )
        self.model_stale = self.gauge(
            "model_stale", "1 while the registry's current version cannot be read or loaded, and an older one serves."
        )
        self.model_load_failures = self.counter("model_load_failures", "Failed attempts to read or load a model.")

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        self.label_names[f"{PREFIX}_{name}"] = labels
        return Gauge(name, meaning, labels, namespace=PREFIX, registry=self.registry)

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        self.label_names[f"{PREFIX}_{name}"] = labels
        return Counter(name, meaning, labels, namespace=PREFIX, registry=self.registry)

    def counters(self, name: str, meaning: str, label: str, values: Iterable[str]) -> dict[str, Counter]:
        return Counters(self.counter(name, meaning, label), values)

    def alert_counters(self, *kinds: str) -> dict[str, Counter]:
        return self.counters("alerts", "Alerts published. serve counts those for science spectra only.", "kind", kinds)


class ServeMetrics(Metrics):
    """What `serve` adds. Inputs are counted once their transaction has been committed."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs = self.counters("inputs", "Inputs finished.", "verdict", get_args(Verdict))
        self.unjudged = self.counters(
            "unjudged",
            "Inputs that could not have alerted. no_signal is counted apart from other artefacts.",
            "reason",
            ["rejected", "no_signal", "artefact", "out_of_scope"],
        )
        self.rejections = self.counters("rejections", "Inputs written to the rejected topic.", "reason", Cause)
        self.artefacts = self.counters("artefacts", "Flags on scored spectra, of any verdict.", "flag", Flag)
        self.alerts = self.alert_counters("rare", "misfit")
        self.expected_alerts = self.counter(
            "expected_alerts",
            "Alerts that ordinary spectra would have raised: the alert rate, added for each science input judged.",
        )
        self.population_inputs = self.counter(
            "population_inputs", "Inputs that a population judged or set aside.", "population", "verdict"
        )
        self.population_expected_alerts = self.counter(
            "population_expected_alerts", "The expected alerts of each population.", "population"
        )
        self.named_alerts = self.counter(
            "named_alerts", "Alerts for science spectra, by what they look like.", "population", "looks_like"
        )
        self.alert_rate = self.gauge("alert_rate_ratio", "The alert rate in force.")
        self.stage_seconds = self.counters(
            "stage_seconds", "Time spent on batches.", "stage", ["decode", "assess", "serialise", "commit"]
        )
        self.latency = Histogram(
            "latency_seconds",
            "From an input's Kafka timestamp to the commit of its result.",
            namespace=PREFIX,
            registry=self.registry,
            buckets=LATENCY_BUCKETS,
        )
