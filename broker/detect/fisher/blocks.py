"""Passes over blocks of rows that need not fit in memory together."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np
from joblib import Parallel, delayed

from broker.support.arrays import Floats

# Blocks in one task, so that its work outweighs the sums that it returns. Being fixed, it fixes every sum's order.
_GROUP = 16
# Rows in a block made from an array.
_ROWS = 375


class Blocks(Protocol):
    """2-D arrays with the same columns, such as a list of them. Each may be read from disk whenever it is asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Floats: ...


def as_blocks(X: Floats) -> list[Floats]:
    return [X[start : start + _ROWS] for start in range(0, len(X), _ROWS)]


def map_groups(function: Callable[[Iterator[Floats]], Floats], blocks: Blocks) -> Iterator[Floats]:
    """The function's result for each group of blocks, in order. It runs on threads, or on joblib's active back end."""
    # Arguments are bound, because Dask would scatter large ones, and scattered data are lost with their worker.
    tasks = [partial(_run, function, blocks, start) for start in range(0, len(blocks), _GROUP)]
    if len(tasks) < 2:
        yield from (task() for task in tasks)
    else:
        parallel = Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)
        yield from parallel(delayed(task)() for task in tasks)


def _run(function: Callable[[Iterator[Floats]], Floats], blocks: Blocks, start: int) -> Floats:
    return function(blocks[index] for index in range(len(blocks))[start : start + _GROUP])


def sample_rows(blocks: Blocks, limit: int, rng: np.random.Generator) -> tuple[Floats, int]:
    """At most `limit` rows, each as likely as any other, and the number of rows in all."""
    edges = np.cumsum([0, *(len(blocks[index]) for index in range(len(blocks)))])
    chosen = np.sort(rng.choice(edges[-1], min(limit, edges[-1]), replace=False))
    cuts, sample = np.searchsorted(chosen, edges), np.empty((0, 0))
    for index in np.flatnonzero(np.diff(cuts)):
        block, part = blocks[int(index)], slice(cuts[index], cuts[index + 1])
        if not len(sample):
            sample = np.empty((len(chosen), block.shape[1]), block.dtype)
        sample[part] = block[chosen[part] - edges[index]]
    return sample, int(edges[-1])
