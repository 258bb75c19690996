"""A linear model of rows whose pixels each have their own noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broker.arrays import Floats
from broker.jit import kernel

_CACHED_PIXELS = 512  # this much of every basis vector stays in the first-level cache


class Fit(NamedTuple):
    coefficients: Floats
    root: Floats  # R, where RᵀR is the coefficients' posterior covariance
    model: Floats


@dataclass(frozen=True, eq=False)
class Basis:
    """Rows are `mean + coefficients @ vectors` plus noise, and the coefficients have a standard normal prior."""

    mean: Floats
    vectors: Floats

    def fit(self, values: Floats, weights: Floats) -> Fit:
        """The most probable coefficients of each row. A row's result does not depend on the others."""
        return Fit(*_fit(values, weights, self.mean, self.vectors))


@kernel
def _fit(values: Floats, weights: Floats, mean: Floats, vectors: Floats) -> tuple[Floats, Floats, Floats]:
    count, rank = len(values), len(vectors)
    coefficients, roots = np.zeros((count, rank), np.float32), np.zeros((count, rank, rank), np.float32)
    models = np.empty_like(values)
    for n in range(count):
        information, score = _normal_equations(values[n], weights[n], mean, vectors)
        root = _inverse_root(information)
        for a in range(rank):
            whitened = 0.0
            for b in range(a + 1):
                whitened += root[a, b] * score[b]
            for b in range(a + 1):
                coefficients[n, b] += root[a, b] * whitened
                roots[n, a, b] = root[a, b]
        for j in range(len(mean)):
            models[n, j] = mean[j]
        for a in range(rank):
            coefficient = coefficients[n, a]
            for j in range(len(mean)):
                models[n, j] += coefficient * vectors[a, j]
    return coefficients, roots, models


@kernel
def _normal_equations(values: Floats, weights: Floats, mean: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """The likelihood's Fisher information, as a lower triangle, and its gradient at the mean."""
    rank = len(vectors)
    information, score = np.zeros((rank, rank)), np.zeros(rank)
    weighted = np.empty(_CACHED_PIXELS, np.float32)
    for start in range(0, len(mean), _CACHED_PIXELS):
        first, count = np.uint64(start), np.uint64(min(len(mean) - start, _CACHED_PIXELS))
        for a in range(rank):
            total = np.float32(0)
            for j in range(count):
                weighted[j] = weights[first + j] * vectors[a, first + j]
                total += weighted[j] * (values[first + j] - mean[first + j])
            score[a] += total
            for b in range(0, a + 1, 2):  # two sums at once halve the loads
                c, one, two = min(b + 1, a), np.float32(0), np.float32(0)
                for j in range(count):
                    one += weighted[j] * vectors[b, first + j]
                    two += weighted[j] * vectors[c, first + j]
                information[a, b] += one
                information[a, c] += two * (c > b)
    return information, score


@kernel
def _inverse_root(information: Floats) -> Floats:
    """The inverse of the Cholesky factor of information + I, which overwrites the information."""
    rank = len(information)
    factor, root = information, np.zeros((rank, rank))
    for a in range(rank):
        for b in range(a + 1):
            total = factor[a, b]
            for c in range(b):
                total -= factor[a, c] * factor[b, c]
            factor[a, b] = total * root[b, b] if b < a else np.sqrt(max(total, 0) + 1)
        root[a, a] = 1 / factor[a, a]
        for b in range(a):
            total = 0.0
            for c in range(b, a):
                total -= factor[a, c] * root[c, b]
            root[a, b] = total * root[a, a]
    return root
