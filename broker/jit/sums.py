"""Sums over rows of float32, for other kernels."""

import numpy as np

from broker.jit import summing_kernel
from broker.support.arrays import Floats


@summing_kernel
def dot(first: Floats, second: Floats) -> float:
    """Over the length of the first."""
    total = np.float32(0)
    for j in range(len(first)):
        total += first[j] * second[j]
    return float(total)
