"""Searches of a row, written so that they vectorise, as numba's own do not.

A maximum of floats cannot vectorise while NaN keeps its meaning, so floats are compared by their bits. That
saves a tenth of `serve`'s CPU.
"""

from typing import Any

import numpy as np

from broker.jit import kernel, summing_kernel
from broker.support.arrays import Bools, Floats, Ints

_TOP = 2**31 - 1
_FIRST_SPREAD = 2**22  # in bits: the guess that the values span about a third of their level
_GUESSES = 8  # enough for smooth distributions; bisection then bounds the time for any other


@kernel
def bits(value: float | np.floating[Any]) -> np.int32:
    """An integer that orders as the magnitude of a float32 does, and is negative if the float is."""
    return np.float32(value).view(np.int32)


@kernel
def from_bits(key: np.int32) -> float:
    return np.float64(np.int32(key).view(np.float32))


@kernel
def strongest(values: Floats) -> float:
    """The greatest magnitude."""
    best = np.int32(0)
    for j in range(len(values)):
        best = max(best, bits(abs(values[j])))
    return from_bits(best)


@kernel
def place_of_strongest(values: Floats) -> int:
    """The last place of the greatest magnitude."""
    best, place = np.float32(strongest(values)), np.int32(0)
    for j in range(len(values)):
        place = max(place, np.int32(j) if abs(values[j]) == best else np.int32(0))
    return int(place)


@kernel
def places_of(rare: Bools) -> Ints:
    """Where a contiguous array is true, passing over eight values at a time where none is."""
    places, count = np.empty(len(rare), np.int32), 0
    eights = rare[: len(rare) // 8 * 8].view(np.uint64)
    for b in range(len(eights) + 1):
        if b == len(eights) or eights[b]:
            for j in range(8 * b, min(8 * b + 8, len(rare))):
                places[count] = j
                count += rare[j]
    return places[:count]


@kernel
def median(values: Floats) -> float:
    """The lower median of float32 values, ignoring NaN. It is NaN if nothing else is there.

    It counts the values below a guess, and improves the guess by the secant rule until the count is right.
    Partitioning instead would add a third to `serve`'s CPU.
    """
    keys = np.empty(len(values), np.int32)
    present = np.int32(0)
    for i in range(len(keys)):
        seen = values[i] == values[i]
        keys[i] = _in_order(bits(values[i])) if seen else np.int32(_TOP)
        present = np.int32(present + seen)
    if not present:
        return np.nan
    rank, low, high = (int(present) + 1) // 2, -_TOP - 1, _TOP - 1
    guess, slope = float(_in_order(bits(_sum_of_present(values) / present))), _FIRST_SPREAD / int(present)
    last = last_count = turn = 0
    while low < high:
        pivot = int(min(max(guess, low), high - 1)) if turn < _GUESSES else (low + high) >> 1
        count, below, above = _around(keys, np.int32(pivot))
        low, high = (low, below) if count >= rank else (above, high)
        if count in (rank, rank - 1):
            low = high = below if count == rank else above
        if turn and count != last_count:
            slope = (pivot - last) / (count - last_count)
        guess, last, last_count, turn = pivot + slope * (rank - 0.5 - count), pivot, count, turn + 1
    return from_bits(_in_order(np.int32(low)))


@summing_kernel
def _sum_of_present(values: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i] if values[i] == values[i] else np.float32(0)
    return total


@kernel
def _in_order(key: np.int32) -> np.int32:
    """Make a negative float's bits order as it does, or undo that."""
    return np.int32(key ^ ((key >> 31) & _TOP))


@kernel
def _around(keys: Ints, pivot: np.int32) -> tuple[int, int, int]:
    """How many keys are at most the pivot, the greatest of those, and the least of the others."""
    count, below, above = np.int32(0), np.int32(-_TOP - 1), np.int32(_TOP)
    for i in range(len(keys)):
        under = keys[i] <= pivot
        count = np.int32(count + under)
        below = max(below, keys[i] if under else np.int32(-_TOP - 1))
        above = min(above, np.int32(_TOP) if under else keys[i])
    return int(count), int(below), int(above)
