"""Keeping up with `models promote` and `models rollback` while serving."""

import logging
from collections.abc import Callable
from threading import Event, Thread
from typing import Self

from broker.model.frozen import Model
from broker.model.store.registry import Registry
from broker.stream.runtime.metrics import Metrics

log = logging.getLogger(__name__)

CHECK_SECONDS = 5.0


class Follower:
    """Holds the registry's current model, or a pinned version, in `model`.

    New versions are fetched and given a `trial` in a thread of their own, so a slow registry never stalls the caller.
    One that fails is refused, and the old one stays.
    """

    def __init__(
        self,
        registry: str,
        pinned: str | None,
        metrics: Metrics,
        trial: Callable[[Model], object],
        check_seconds: float = CHECK_SECONDS,
    ) -> None:
        self._registry, self._pinned, self._metrics = Registry(registry), pinned, metrics
        self._trial, self._check_seconds = trial, check_seconds
        self._done = Event()

    def __enter__(self) -> Self:
        self._adopt(self._pinned)
        if not self._pinned:
            Thread(target=self._follow, name="registry", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _adopt(self, version: str | None) -> None:
        model = self._registry.load(version)
        self._trial(model)
        self.model = model
        self._metrics.model.info({"version": model.version})
        self._metrics.model_created.set(model.manifest.created_at.timestamp())
        log.info("using model %s", model.version)

    def _follow(self) -> None:
        complaint = None
        while not self._done.wait(self._check_seconds):
            try:
                if (version := self._registry.current()) != self.model.version:
                    self._adopt(version)
                complaint = None
            except Exception as error:  # Each file system behind fsspec has errors of its own.
                self._metrics.model_load_failures.inc()
                if complaint != str(error):
                    log.error("keeping model %s: %s", self.model.version, error)
                complaint = str(error)
            self._metrics.model_stale.set(complaint is not None)
