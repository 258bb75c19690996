"""Work spread over this machine's cores, or over a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from broker.support.errors import BrokerError
from broker.support.extras import needs_extra

Task = TypeVar("Task")
Result = TypeVar("Result")

# What a process spends on imports and on loading kernels before its first result.
START_SECONDS = 1.5
# Two workers halve the work that is left, so this much of it repays their start.
WORTH_WORKERS_SECONDS = 3 * START_SECONDS
# How far the workers may run ahead of whoever takes their results.
TASKS_AHEAD_PER_WORKER = 6
CONNECT_SECONDS = 10

_on_cluster = ContextVar("on_cluster", default=False)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Inside the block, joblib runs on the Dask cluster with this scheduler. With no address, nothing changes."""
    if address is None:
        yield
        return
    from joblib import parallel_config

    with needs_extra("cluster"):
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
        from distributed.comm.core import CommClosedError
    try:
        client = Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise BrokerError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    token = _on_cluster.set(True)
    try:
        with client, parallel_config(backend="dask"):
            yield
    except (KilledWorker, FutureCancelledError, CommClosedError, TimeoutError) as error:
        cause = str(error).partition(". ")[0]  # the rest is advice for programmers
        raise BrokerError(f"the Dask cluster at {address} could not finish the work: {cause}") from error
    finally:
        _on_cluster.reset(token)


def map_in_order(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """A picklable function's result for each task, in order, with only a few results in memory at once.

    Without a cluster, tasks run in this process until their pace shows that workers would finish the rest sooner.
    The pace is in CPU time, because a machine that is slow for being busy gains nothing from more processes.
    """
    done = 0
    while done < len(tasks) and not _on_cluster.get():
        start = time.process_time()
        result = function(tasks[done])
        pace = time.process_time() - start - (0 if done else START_SECONDS)
        yield result
        done += 1
        if pace * (len(tasks) - done) > WORTH_WORKERS_SECONDS and len(tasks) - done > 1:
            break
    if done < len(tasks):
        yield from _on_workers(function, tasks[done:])


def _on_workers(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """joblib would run ahead of a slow reader without limit, so it is given the tasks in waves."""
    from joblib import Parallel, delayed, effective_n_jobs

    done = 0
    while done < len(tasks):
        wave = tasks[done : done + TASKS_AHEAD_PER_WORKER * max(1, effective_n_jobs(-1))]
        try:
            yield from Parallel(n_jobs=-1, return_as="generator", batch_size=1)(map(delayed(function), wave))
        except BrokenExecutor as error:
            raise BrokerError("a worker process died, perhaps for want of memory") from error
        done += len(wave)
