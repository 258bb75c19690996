"""Work spread over this machine's cores, or over a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from broker.errors import BrokerError
from broker.extras import needs_extra

Task = TypeVar("Task")
Result = TypeVar("Result")

# Starting a worker costs about as much as this many tasks, at a few hundred spectra a task.
SMALL_JOB = 4
# How far the workers may run ahead of whoever takes their results.
TASKS_AHEAD_PER_WORKER = 16
CONNECT_SECONDS = 10

_clusters: list[str] = []


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Inside the block, joblib runs on the Dask cluster with this scheduler. With no address, nothing changes."""
    if address is None:
        yield
        return
    from joblib import parallel_config

    with needs_extra("cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BrokerError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    _clusters.append(address)
    try:
        with client, parallel_config(backend="dask"):
            yield
    finally:
        _clusters.pop()


def map_in_order(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """A picklable function's result for each task, in order, with only a few results in memory at once."""
    if len(tasks) <= SMALL_JOB and not _clusters:
        yield from map(function, tasks)
        return
    from joblib import Parallel, delayed, effective_n_jobs

    wave = TASKS_AHEAD_PER_WORKER * max(1, effective_n_jobs(-1))
    for start in range(0, len(tasks), wave):
        parallel = Parallel(n_jobs=-1, return_as="generator", batch_size=1)
        yield from parallel(delayed(function)(task) for task in tasks[start : start + wave])
