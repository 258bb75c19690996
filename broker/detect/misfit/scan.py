"""A Fisher score test for what no ordinary object explains. docs/method.md has the reasoning."""

from typing import NamedTuple

import numpy as np

from broker.detect.misfit.basis import Basis, Fit, add_vectors, fit_row
from broker.detect.misfit.split import BIN, SHAPE_KNEE, Broad, Narrow, Splitter, split
from broker.detect.misfit.windows import (
    Evidence,
    Slack,
    Window,
    by_fours,
    convolve,
    evidence_under,
    gaussian,
    significance,
)
from broker.jit import kernel, summing_kernel
from broker.support.arrays import Floats

NARROW = gaussian(1.5)  # σ of 100 km/s on the default grid: one line
MEDIUM = gaussian(1.4, 4)  # 400 km/s: blends and outflows
BROAD = gaussian(1.8, BIN)  # 3,000 km/s: broad lines, supernovae and the continuum
LINE_ERROR = np.float32(0.3)  # a modelled line is trusted to this share of its height

_ONE, _REACH = np.float32(1), len(BROAD.taps) // 2


class Misfit(NamedTuple):
    """What ordinary objects look like, and how far they stray from that at each place and scale."""

    split: Splitter
    lines: Basis
    shape: Basis
    shape_scatter: Floats
    narrow: Slack
    medium: Slack
    broad: Slack


class Residual(NamedTuple):
    """What a basis leaves of a row."""

    fit: Fit
    weighted: Floats  # weights × (data − model)
    weights: Floats


class Scan(NamedTuple):
    """One spectrum, fitted, with the signed significance of its residual under each window."""

    continuum: Floats
    emission: float
    lines: Residual
    shape: Residual
    absorbable: Floats  # see the function of that name
    narrow: Floats
    medium: Floats
    broad: Floats


@kernel
def scan_row(misfit: Misfit, flux: Floats, ivar: Floats) -> Scan:
    """A spectrum is taken through every step by itself, so that its arrays stay in the processor's cache."""
    features, continuum = split(misfit.split, flux, ivar)
    lines, narrow, medium = line_residual(misfit.lines, features)
    shape, used, broad = shape_residual(misfit.shape, misfit.shape_scatter, continuum)
    return Scan(
        features.continuum,
        features.emission,
        lines,
        shape,
        used,
        significance(narrow, misfit.narrow, features.emission),
        significance(medium, misfit.medium, features.emission),
        significance(broad, misfit.broad, features.emission),
    )


@kernel
def line_residual(basis: Basis, narrow: Narrow) -> tuple[Residual, Evidence, Evidence]:
    """With the evidence under the narrow and the medium window."""
    fit, values, precision = fit_row(basis, narrow.values, narrow.weights), narrow.values, narrow.precision
    model, weighted, weights = fit.model, np.empty_like(values), np.empty_like(values)
    for j in range(len(values)):
        error = LINE_ERROR * model[j]
        weight = precision[j] / (_ONE + precision[j] * error * error)
        weighted[j], weights[j] = weight * (values[j] - model[j]), weight
    medium = evidence_under(MEDIUM, by_fours(weighted), by_fours(weights))
    return Residual(fit, weighted, weights), evidence_under(NARROW, weighted, weights), medium


@kernel
def shape_residual(basis: Basis, scatter: Floats, broad: Broad) -> tuple[Residual, Floats, Evidence]:
    """With what the fit can absorb, and the evidence under the broad window."""
    values, precision = broad
    weighted, weights = np.empty_like(values), np.empty_like(values)
    for b in range(len(values)):
        weights[b] = precision[b] / (_ONE + precision[b] * scatter[b])
    fit = fit_row(basis, values, weights)
    for b in range(len(values)):
        weighted[b] = weights[b] * (values[b] - fit.model[b])
    residual = Residual(fit, weighted, weights)
    used = absorbable(basis, residual)
    return residual, used, evidence_left(BROAD, weighted, weights, used)


@kernel
def evidence_left(window: Window, weighted: Floats, weights: Floats, used: Floats) -> Evidence:
    """A fit has already used part of a window's information, which the test must not count again."""
    score, information = evidence_under(window, weighted, weights)
    spent = convolve(used.ravel(), window.taps).reshape(used.shape)
    for k in range(len(spent)):
        for b in range(len(weights)):
            left = information[b] - spent[k, b] * spent[k, b]
            information[b] = left if left > 0 else np.float32(0)
    return Evidence(score, information)


@kernel
def absorbable(basis: Basis, residual: Residual) -> Floats:
    """R × vectors × weights. Its product with a shape, squared and summed, is the information that the fit has used.

    Zeros end each row, so that no window reaches the next.
    """
    rows = np.zeros((len(basis.vectors), len(residual.weights) + _REACH), np.float32)
    _fill_absorbable(rows, residual.fit.root, basis.vectors, residual.weights)
    return rows


@kernel
def _fill_absorbable(rows: Floats, root: Floats, vectors: Floats, weights: Floats) -> None:
    for k in range(len(root)):
        add_vectors(rows[k], root[k, : k + 1], vectors)
        for b in range(len(weights)):
            rows[k, b] *= weights[b]


@summing_kernel
def score_test(shape: Floats, weighted: Floats, weights: Floats, absorbable: Floats) -> tuple[float, float]:
    """The score for adding a shape to the continuum's model, and the information on it that the fit has not used."""
    score = information = np.float32(0)
    for b in range(len(shape)):
        score += shape[b] * weighted[b]
        information += shape[b] * shape[b] * weights[b]
    for k in range(len(absorbable)):
        used = np.float32(0)
        for b in range(len(shape)):
            used += shape[b] * absorbable[k, b]
        information -= used * used
    return float(score), float(information)


@kernel
def response(scan: Scan) -> Floats:
    """How much each bin of the continuum's model rises, on its own scale, for a unit of added light."""
    gain = np.empty_like(scan.shape.fit.model)
    for b in range(len(gain)):
        growth = np.exp(scan.shape.fit.model[b])
        gain[b] = np.float32(2 / SHAPE_KNEE) / (growth + _ONE / growth)
    return gain
