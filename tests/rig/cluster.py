"""A real Dask cluster on this machine."""

import pytest


@pytest.fixture
def dask_cluster():
    """Two worker processes of one thread. Give `.scheduler_address` to --cluster."""
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **local
    ) as cluster:
        yield cluster


def kill_a_worker(cluster, marker):
    """Have the first worker that starts a task die by SIGKILL, with the task in hand. It creates the file `marker`."""
    from distributed import Client, WorkerPlugin

    class DiesOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            import os
            import signal

            if finish == "executing":
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    with Client(cluster, set_as_default=False) as client:
        client.register_plugin(DiesOnce())
