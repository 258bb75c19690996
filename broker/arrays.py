"""The arrays that the package passes around."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


class Columns:
    """For a dataclass of arrays that each have one entry for every row."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing each batch's arrays back to the system, which costs a quarter of scoring in page faults.

    It keeps free memory up to twice the largest block yet freed, counting blocks up to 32 MiB: see mallopt(3).
    That holds for every thread's heap, so it suits a job, and not a service whose Kafka clients come and go.
    """
    np.empty(31 << 20, np.uint8)
