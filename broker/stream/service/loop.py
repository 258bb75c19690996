"""The loop of `serve`: consume, assess, publish, commit."""

import logging
from collections import Counter
from collections.abc import Iterator
from threading import Event

from confluent_kafka import Message
from threadpoolctl import threadpool_limits

from broker.model.frozen import BATCH, Model
from broker.model.store.registry import Registry
from broker.stream.kafka.connection import Connection
from broker.stream.rejected.record import Copier
from broker.stream.runtime.following import CHECK_SECONDS, Follower
from broker.stream.runtime.health import Health
from broker.stream.runtime.metrics import ServeMetrics
from broker.stream.runtime.relay import Output, Relay
from broker.stream.service.counting import count_batch, start_at_zero
from broker.stream.service.peers import Peers
from broker.stream.service.scoring import Result, Scorer, rehearse
from broker.support.text import tally

log = logging.getLogger(__name__)

BATCH_SPECTRA = 384
"""The epochs of so many fit one request."""


class Service:
    """One instance of `serve`. `run` returns once `stop` is set, or after `exit_when_idle` seconds with no work."""

    def __init__(
        self,
        bootstrap: str | Connection,
        registry: str,
        *,
        model_version: str | None = None,
        familiar_only: bool = False,
        alert_rate: float | None = None,
        group: str | None = None,
        exit_when_idle: float | None = None,
        registry_interval: float = CHECK_SECONDS,
        stop: Event | None = None,
    ) -> None:
        self.stop = stop or Event()
        self.metrics, self.health = ServeMetrics(), Health()
        self.verdicts: Counter[str] = Counter()
        """The inputs committed so far."""
        connection = Connection.of(bootstrap)
        self._alert_rate, self._exit_when_idle = alert_rate, exit_when_idle
        self._scorer, self._copier = Scorer(alert_rate, self.metrics), Copier()
        self._follower = Follower(registry, model_version, self.metrics, self._prepare, registry_interval)
        self._familiar_only = familiar_only
        group = group or connection.default_group("serve")
        self._peers = Peers(connection, group, Registry(registry), lambda: self._follower.model.version)
        self._relay = Relay(
            connection,
            "serve",
            "spectra",
            ["scores", "alerts", "rejected"],
            group=group,
            metrics=self.metrics,
            health=self.health,
            batch_messages=BATCH_SPECTRA,
            large_requests=True,
            optional_sinks=["epochs"],
            on_assign=self._peers.joined,
            on_too_large=self._copier.make_smaller,
            introduce=self._peers.introduce,
        )

    def run(self) -> None:
        # Instances scale by partition. BLAS threads would only fight over the cores.
        with self._follower as follower, threadpool_limits(1), self._relay as relay:
            for batch in relay.batches(self.stop, self._exit_when_idle):
                model = follower.model.familiar_only if self._familiar_only else follower.model
                results = [each for part in relay.in_time(batch, BATCH) for each in self._scorer.results(model, part)]
                outputs = list(self._outputs(batch, results, model))
                with self._scorer.timed("commit"):
                    committed = relay.commit(batch, outputs, model.version)
                if committed:
                    self._count(batch, results, model)
                if self._peers.outdated:
                    relay.rejoin()
        log.info("stopped after %d inputs: %s", self.verdicts.total(), tally(self.verdicts.items()) or "none")

    def _prepare(self, model: Model) -> None:
        self._scorer.trial(model)
        rehearse(model)
        start_at_zero(self.metrics, model)

    def _outputs(self, batch: list[Message], results: list[Result], model: Model) -> Iterator[Output]:
        for message, result in zip(batch, results, strict=True):
            if result.rejection:
                yield self._copier.copy(message, result.rejection, model.version)
            else:
                yield Output("scores", result.key, result.score)
            if result.alert:
                yield Output("alerts", result.key, result.alert)
            if result.epoch:  # `track` needs one order, even if the topic was made with several partitions.
                yield Output("epochs", result.key, result.epoch, partition=0)

    def _count(self, batch: list[Message], results: list[Result], model: Model) -> None:
        alert_rate = model.manifest.recipe.alert_rate if self._alert_rate is None else self._alert_rate
        count_batch(self.metrics, batch, results, alert_rate)
        self.verdicts.update(result.summary.verdict for result in results)
