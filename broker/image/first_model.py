"""A new deployment's first model, learnt from the first spectra that arrive. Both commands end if there is a model.

    python -m broker.image.first_model train SPECTRA [OPTION...]    wait for so many, and pass the options to `train`
    python -m broker.image.first_model wait                         wait for the model

Kafka and the registry are given by the NOVELTY_BROKER_* environment.
"""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing

from broker.cli.console import start_logging
from broker.cli.options import DEFAULT_REGISTRY
from broker.model.store.registry import Registry
from broker.stream.kafka import Connection
from broker.stream.kafka.bookmark import Bookmark
from broker.stream.kafka.trouble import KafkaTroubleError
from broker.stream.runtime.signals import stop_on_signals
from broker.support.errors import BrokerError

log = logging.getLogger("broker.image.first_model")

LOOK_SECONDS = 2
PATIENCE_SECONDS = 60
"""Once there are enough spectra, a push that is under way has this long to finish."""


def while_empty(registry: Registry) -> Iterator[None]:
    """Yields at intervals until the registry has a model. A signal ends the process."""
    stop = stop_on_signals()
    while not (version := registry.current()):
        yield
        if stop.wait(LOOK_SECONDS):
            raise BrokerError(f"stopped before there was a model in {registry.name}")
    log.info("the current model is %s", version)


def wait(registry: Registry) -> None:
    log.info("waiting for a model in %s", registry.name)
    for _ in while_empty(registry):
        pass


def train(registry: Registry, wanted: int, options: list[str]) -> None:
    connection = Connection(os.environ.get("NOVELTY_BROKER_BOOTSTRAP", ""))
    before, deadline = -1, 0.0
    for _ in while_empty(registry):
        try:
            with closing(Bookmark(connection, connection.topic("spectra"), None)) as topic:
                count = sum(topic.waiting({}).values())
        except KafkaTroubleError as trouble:
            connection.troubles.report(trouble)
            continue
        if count != before:
            log.info("%d spectra have arrived, and the first model needs %d", count, wanted)
        if count >= wanted:
            deadline = deadline or time.monotonic() + PATIENCE_SECONDS
            if count == before or time.monotonic() > deadline:
                os.execv(sys.executable, [sys.executable, "-m", "broker", "train", *options])
        before = count


def main(arguments: list[str]) -> None:
    start_logging(service=True)
    registry = Registry(os.environ.get("NOVELTY_BROKER_REGISTRY", DEFAULT_REGISTRY))
    match arguments:
        case ["wait"]:
            wait(registry)
        case ["train", wanted, *options] if wanted.isdecimal():
            train(registry, int(wanted), options)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (BrokerError, OSError) as error:
        sys.exit(f"Error: {error}")
