"""A median that vectorises."""

import numpy as np

from broker.arrays import Floats
from broker.jit import kernel

_TOP = 2**31 - 1


@kernel
def median(values: Floats) -> float:
    """The lower median of contiguous float32 values, ignoring NaN. It is NaN if nothing else is there.

    It bisects on the values' bits and counts, which is several times quicker than partitioning them.
    """
    bits = values.view(np.int32)
    keys = np.empty_like(bits)
    present = 0
    for i in range(len(keys)):
        keys[i] = bits[i] ^ ((bits[i] >> 31) & _TOP) if values[i] == values[i] else _TOP
        present += values[i] == values[i]
    if not present:
        return np.nan
    rank, low, high = (present + 1) // 2, -_TOP, _TOP - 1
    while low < high:
        pivot, below = np.int32((low + high) >> 1), np.int32(0)
        for i in range(len(keys)):
            below = np.int32(below + (keys[i] <= pivot))
        if below < rank:
            low = int(pivot) + 1
        else:
            high = int(pivot)
            if below == rank:
                break
    key = np.int32(-_TOP)
    for i in range(len(keys)):
        key = max(key, keys[i] if keys[i] <= np.int32(high) else np.int32(-_TOP))
    keys[0] = key ^ ((key >> 31) & _TOP)
    return float(keys.view(np.float32)[0])
