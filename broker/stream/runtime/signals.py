"""Stopping cleanly on SIGTERM and Ctrl-C."""

import logging
import os
import signal
import time
from threading import Event, Thread

log = logging.getLogger(__name__)

GRACE_SECONDS = 20
"""A process that has not stopped by itself after this long is ended. Nothing is lost: uncommitted work is redone."""


def stop_on_signals() -> Event:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once."""
    stop = Event()

    def handle(*_: object) -> None:
        _on_signals(signal.SIG_DFL)
        # In a thread, because the code that the signal interrupted may be holding the event's lock.
        Thread(target=_wind_down, args=[stop], daemon=True).start()

    _on_signals(handle)
    return stop


def _on_signals(handler: "signal._HANDLER") -> None:
    signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGINT, handler)


def _wind_down(stop: Event) -> None:
    stop.set()
    time.sleep(GRACE_SECONDS)
    log.error("still busy %d s after the signal to stop; exiting", GRACE_SECONDS)
    os._exit(1)
