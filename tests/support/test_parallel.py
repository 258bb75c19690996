import os
import signal
import socket

import pytest

from broker import BrokerError
from broker.support import parallel
from broker.support.parallel import map_in_order, on_cluster


@pytest.fixture
def eager(monkeypatch):
    """Every job counts as large."""
    monkeypatch.setattr(parallel, "START_SECONDS", 0)
    monkeypatch.setattr(parallel, "WORTH_WORKERS_SECONDS", 0)
    monkeypatch.setattr(parallel, "TASKS_AHEAD_PER_WORKER", 2)
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 2)


def test_a_small_job_starts_no_workers():
    assert set(map_in_order(lambda _: os.getpid(), range(50))) == {os.getpid()}


def test_workers_keep_the_order_and_stay_near_a_slow_reader(eager, tmp_path):
    def work(task):
        (tmp_path / str(task)).touch()
        return task, os.getpid()

    processes = set()
    for expected, (task, process) in zip(range(30), map_in_order(work, range(30)), strict=True):
        assert task == expected
        assert len(list(tmp_path.iterdir())) <= task + 4
        processes.add(process)
    assert len(processes) > 1


def test_a_dead_local_worker_is_a_plain_error(eager):
    parent = os.getpid()
    with pytest.raises(BrokerError, match="worker process died"):
        list(map_in_order(lambda _: os.getpid() == parent or os.kill(os.getpid(), signal.SIGKILL), range(4)))


def test_a_scheduler_that_does_not_answer_is_a_plain_error(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(BrokerError, match="cannot reach a Dask scheduler"), on_cluster(address):
            pass
