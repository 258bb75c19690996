"""Passes over blocks of rows that need not fit in memory together."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np
from joblib import Parallel, delayed

from broker.support.arrays import Floats, Ints

# Blocks in one task, so that its work outweighs the sums that it returns. Being fixed, it fixes every sum's order.
_GROUP = 16
# Rows in a block made from an array.
_ROWS = 375


class RowBlock(Protocol):
    """A 2-D array, or something that reads rows of one from disk whenever they are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Ints | slice, /) -> Floats: ...


Blocks = Sequence[RowBlock]  # all with the same columns


def as_blocks(X: Floats) -> list[Floats]:
    return [X[start : start + _ROWS] for start in range(0, len(X), _ROWS)]


def map_groups(function: Callable[[Iterator[Floats]], Floats], blocks: Blocks) -> Iterator[Floats]:
    """The function's result for each group of blocks, in order. It runs on threads, or on joblib's active back end."""
    # Arguments are bound, because Dask would scatter large ones, and scattered data are lost with their worker.
    tasks = [partial(_run, function, blocks[start : start + _GROUP]) for start in range(0, len(blocks), _GROUP)]
    if len(tasks) < 2:
        yield from (task() for task in tasks)
    else:
        parallel = Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)
        yield from parallel(delayed(task)() for task in tasks)


def _run(function: Callable[[Iterator[Floats]], Floats], blocks: Blocks) -> Floats:
    return function(block[:] for block in blocks)


def sample_rows(blocks: Blocks, limit: int, rng: np.random.Generator) -> tuple[Floats, int]:
    """At most `limit` rows, each as likely as any other, and the number of rows in all."""
    total = sum(map(len, blocks))
    return _rows_at(blocks, rng.choice(total, min(limit, total), replace=False)), total


def lowest_rows(blocks: Blocks, limit: int, measure: Callable[[Iterator[Floats]], Floats]) -> Floats:
    """The `limit` rows for which `measure`, which gives a number for each row of some blocks, is lowest."""
    lowest, places, passed = np.empty(0), np.empty(0, int), 0
    for values in map_groups(measure, blocks):
        lowest, places = np.append(lowest, values), np.append(places, passed + np.arange(len(values)))
        keep = np.argsort(lowest, kind="stable")[:limit]
        lowest, places, passed = lowest[keep], places[keep], passed + len(values)
    return _rows_at(blocks, places)


def _rows_at(blocks: Blocks, places: Ints) -> Floats:
    """In the order of the blocks."""
    edges, places = np.cumsum([0, *map(len, blocks)]), np.sort(places)
    cuts, gathered = np.searchsorted(places, edges), np.empty((0, 0))
    for index in np.flatnonzero(np.diff(cuts)).tolist():
        part = slice(cuts[index], cuts[index + 1])
        rows = blocks[index][places[part] - edges[index]]
        if not len(gathered):
            gathered = np.empty((len(places), rows.shape[1]), rows.dtype)
        gathered[part] = rows
    return gathered
