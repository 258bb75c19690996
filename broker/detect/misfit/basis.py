"""A linear model of rows whose pixels each have their own noise.

The loops take four vectors at a time, because loading numbers costs more than multiplying them.
"""

from typing import NamedTuple

import numpy as np

from broker.jit import kernel, summing_kernel
from broker.support.arrays import Floats

Four = tuple[np.float32, np.float32, np.float32, np.float32]
_ZEROS: Four = (np.float32(0),) * 4


class Fit(NamedTuple):
    coefficients: Floats
    root: Floats  # R, lower triangular, where RᵀR is the coefficients' posterior covariance
    model: Floats


class Basis(NamedTuple):
    """Rows are `mean + coefficients @ vectors` plus noise, and the coefficients have a standard normal prior."""

    mean: Floats
    vectors: Floats


@kernel
def fit_row(basis: Basis, values: Floats, weights: Floats) -> Fit:
    """The most probable coefficients of one row."""
    mean, vectors = basis
    information, score = _normal_equations(values, weights, mean, vectors)
    root, coefficients = _inverse_root(information, len(vectors)), np.zeros(len(vectors), np.float32)
    for a in range(len(vectors)):
        whitened = 0.0
        for b in range(a + 1):
            whitened += root[a, b] * score[b]
        for b in range(a + 1):
            coefficients[b] += root[a, b] * whitened
    model = np.empty_like(mean)
    for j in range(len(mean)):
        model[j] = mean[j]
    add_vectors(model, coefficients, vectors)
    return Fit(coefficients, root.astype(np.float32), model)


@kernel
def fit_rows(basis: Basis, values: Floats, weights: Floats) -> Fit:
    """The same for many rows. Each array of the fit has an entry for every row."""
    count, rank = len(values), len(basis.vectors)
    coefficients, roots = np.empty((count, rank), np.float32), np.empty((count, rank, rank), np.float32)
    models = np.empty_like(values)
    for n in range(count):
        fit = fit_row(basis, values[n], weights[n])
        for a in range(rank):
            coefficients[n, a] = fit.coefficients[a]
            for b in range(rank):
                roots[n, a, b] = fit.root[a, b]
        for j in range(len(fit.model)):
            models[n, j] = fit.model[j]
    return Fit(coefficients, roots, models)


@kernel
def add_vectors(row: Floats, coefficients: Floats, vectors: Floats) -> None:
    """Add to a row as many of the vectors as there are coefficients, each times its own."""
    for a in range(0, len(coefficients), 4):
        a0, a1, a2, a3 = _four_from(a, len(coefficients))
        c0, c1 = coefficients[a0], coefficients[a1] * np.float32(a1 > a0)
        c2, c3 = coefficients[a2] * np.float32(a2 > a1), coefficients[a3] * np.float32(a3 > a2)
        for j in range(vectors.shape[1]):
            row[j] += c0 * vectors[a0, j] + c1 * vectors[a1, j] + c2 * vectors[a2, j] + c3 * vectors[a3, j]


@summing_kernel
def _normal_equations(values: Floats, weights: Floats, mean: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """The likelihood's Fisher information, in the lower triangle, and its gradient at the mean, both padded."""
    rank = len(vectors)
    information, score = np.empty((rank + 3, rank + 3)), np.empty(rank + 3)
    for a in range(0, rank, 4):
        a0, a1, a2, a3 = _four_from(a, rank)
        for b in range(0, a + 1, 4):
            b0, b1, b2, b3 = _four_from(b, rank)
            s0 = s1 = s2 = s3 = gradient = _ZEROS
            for j in range(len(mean)):
                w = weights[j]
                v = w * vectors[b0, j], w * vectors[b1, j], w * vectors[b2, j], w * vectors[b3, j]
                s0, s1 = _plus(s0, vectors[a0, j], v), _plus(s1, vectors[a1, j], v)
                s2, s3 = _plus(s2, vectors[a2, j], v), _plus(s3, vectors[a3, j], v)
                gradient = _plus(gradient, values[j] - mean[j], v)
            for k in range(4):
                information[a, b + k], information[a + 1, b + k] = s0[k], s1[k]
                information[a + 2, b + k], information[a + 3, b + k] = s2[k], s3[k]
                score[b + k] = gradient[k]
    return information, score


@kernel
def _four_from(first: int, count: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """Four indices, of which the last below `count` stands in for any beyond it."""
    second, third, fourth = min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)
    return np.uint64(first), np.uint64(second), np.uint64(third), np.uint64(fourth)


@summing_kernel
def _plus(sums: Four, factor: np.float32, v: Four) -> Four:
    return sums[0] + factor * v[0], sums[1] + factor * v[1], sums[2] + factor * v[2], sums[3] + factor * v[3]


@kernel
def _inverse_root(information: Floats, rank: int) -> Floats:
    """The inverse of the Cholesky factor of information + I, which overwrites the information."""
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
