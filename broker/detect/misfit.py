"""A Fisher score test for what no ordinary galaxy explains. docs/method.md has the reasoning."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broker.arrays import Floats
from broker.detect.basis import Basis, Fit
from broker.detect.split import BIN, Broad, Narrow, Splitter
from broker.detect.windows import Evidence, Map, Slack, Window, by_fours, convolve, gaussian
from broker.jit import kernel

NARROW = Window(1, gaussian(1.5))  # σ of 100 km/s on the default grid: one line
MEDIUM = Window(4, gaussian(1.4))  # 400 km/s: blends and outflows
BROAD = Window(BIN, gaussian(1.8))  # 3,000 km/s: broad lines, supernovae and the continuum
LINE_ERROR = np.float32(0.3)  # a modelled line is trusted to this share of its height


class Residual(NamedTuple):
    """A basis fitted to rows, and the evidence against it under each window."""

    fit: Fit
    weighted: Floats  # weights × (data − model)
    weights: Floats
    evidence: list[Evidence]


class Scan(NamedTuple):
    """A batch, fitted and tested at every scale."""

    continuum: Floats
    emission: Floats
    lines: Residual
    shape: Residual
    maps: list[Map]  # narrow, medium and broad


@dataclass(frozen=True, eq=False)
class Misfit:
    """What ordinary galaxies look like, and how far they stray from that at each place and scale."""

    split: Splitter
    lines: Basis
    shape: Basis
    shape_scatter: Floats
    narrow: Slack
    medium: Slack
    broad: Slack

    def scan(self, flux: Floats, ivar: Floats) -> Scan:
        narrow, broad = self.split(flux, ivar)
        lines, shape = line_residual(self.lines, narrow), shape_residual(self.shape, self.shape_scatter, broad)
        windows, slacks = (NARROW, MEDIUM, BROAD), (self.narrow, self.medium, self.broad)
        maps = [
            Map(window, slack.significance(evidence, narrow.emission))
            for window, slack, evidence in zip(windows, slacks, lines.evidence + shape.evidence, strict=True)
        ]
        return Scan(narrow.continuum, narrow.emission, lines, shape, maps)


def line_residual(basis: Basis, narrow: Narrow) -> Residual:
    fit = basis.fit(narrow.values, narrow.weights)
    weighted, weights = _weigh(narrow.values, narrow.precision, fit.model)
    evidence = [NARROW.evidence(weighted, weights), MEDIUM.evidence(by_fours(weighted), by_fours(weights))]
    return Residual(fit, weighted, weights, evidence)


def shape_residual(basis: Basis, scatter: Floats, broad: Broad) -> Residual:
    weights = broad.precision / (1 + broad.precision * scatter)
    fit = basis.fit(broad.values, weights)
    weighted = weights * (broad.values - fit.model)
    score, information = BROAD.evidence(weighted, weights)
    # The fit has already used part of a wide window's information, which the test must not count again.
    used = fit.root @ basis.vectors * weights[:, None]
    spent = convolve(used.reshape(-1, used.shape[2]), BROAD.taps).reshape(used.shape)
    left = np.maximum(information - np.einsum("nkb,nkb->nb", spent, spent), 0)
    return Residual(fit, weighted, weights, [Evidence(score, left)])


@kernel
def _weigh(values: Floats, precision: Floats, model: Floats) -> tuple[Floats, Floats]:
    weighted, weights = np.empty_like(values), np.empty_like(values)
    for n in range(len(values)):
        for j in range(values.shape[1]):
            error = LINE_ERROR * model[n, j]
            weight = precision[n, j] / (np.float32(1) + precision[n, j] * error * error)
            weighted[n, j], weights[n, j] = weight * (values[n, j] - model[n, j]), weight
    return weighted, weights
