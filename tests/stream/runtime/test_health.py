import signal
import subprocess
import sys

import pytest
from prometheus_client import CollectorRegistry

from broker import BrokerError
from broker.stream.runtime import health
from broker.stream.runtime.health import Health, exposed
from tests.rig.service import get


def test_liveness_and_readiness():
    state = Health()
    with exposed(CollectorRegistry(), state, "127.0.0.1", 0) as port:

        def statuses():
            return [get(port, path)[0] for path in ("/healthz", "/readyz", "/metrics", "/other")]

        assert statuses() == [200, 503, 200, 404]
        state.ready = True
        assert statuses() == [200, 200, 200, 404]
        state.tick(next_within=0)
        assert statuses() == [503, 503, 200, 404]


def test_a_second_instance_moves_off_the_default_port_but_not_off_a_chosen_one(monkeypatch):
    with exposed(CollectorRegistry(), Health(), "127.0.0.1", 0) as taken:
        monkeypatch.setattr(health, "DEFAULT_PORT", taken)
        with exposed(CollectorRegistry(), Health(), "127.0.0.1", None) as port:
            assert port != taken
        with (
            pytest.raises(BrokerError, match=f"port {taken}"),
            exposed(CollectorRegistry(), Health(), "127.0.0.1", taken),
        ):
            pass


def test_a_process_that_cannot_stop_is_ended_after_the_grace_period():
    script = f"""
import os, time
from broker.stream.runtime import signals
signals.GRACE_SECONDS = 0.1
signals.stop_on_signals()
os.kill(os.getpid(), {signal.SIGTERM})
time.sleep(600)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, "still busy" in result.stderr) == (1, True)
