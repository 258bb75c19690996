"""A Fisher score test for what no ordinary galaxy explains. docs/method.md has the reasoning."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broker.arrays import Floats
from broker.detect.basis import Basis, Fit
from broker.detect.split import LINE_ERROR, SHAPE_BIN, Broad, Narrow, Splitter
from broker.detect.windows import Evidence, Map, Window, bin_sums, convolve, gaussian

NARROW = Window(1, 1.5)  # 100 km/s on the default grid: an unresolved line
MEDIUM = Window(4, 1.25)  # 350 km/s: blends and outflows
BROAD = Window(SHAPE_BIN, 1.0)  # 1,700 km/s: broad lines
VAST = Window(SHAPE_BIN, 2.5)  # 4,100 km/s: supernovae and the continuum


class Residual(NamedTuple):
    """A basis fitted to rows, and what it leaves."""

    fit: Fit
    values: Floats
    weights: Floats
    evidence: list[Evidence]


class Scan(NamedTuple):
    """A batch, fitted and tested at every scale."""

    continuum: Floats
    lines: Residual
    shape: Residual
    maps: list[Map]


def line_residual(basis: Basis, narrow: Narrow) -> Residual:
    fit = basis.fit(narrow.values, narrow.weights)
    t = gaussian(2.5)
    line = convolve(np.maximum(fit.model, -0.5 * fit.model), t / t.sum())
    weights = narrow.precision / (1 + narrow.precision * (LINE_ERROR * line) ** 2)
    residual = narrow.values - fit.model
    weighted = weights * residual
    medium = MEDIUM.evidence(bin_sums(weighted, MEDIUM.width), bin_sums(weights, MEDIUM.width))
    return Residual(fit, residual, weights, [NARROW.evidence(weighted, weights), medium])


def shape_residual(basis: Basis, scatter: Floats, broad: Broad) -> Residual:
    weights = broad.precision / (1 + broad.precision * scatter)
    fit = basis.fit(broad.values, weights)
    residual = broad.values - fit.model
    # The fit has already used part of a wide window's information, and the test must not count that again.
    used = fit.root @ basis.vectors * weights[:, None]
    evidence = []
    for window in (BROAD, VAST):
        score, information = window.evidence(weights * residual, weights)
        spent = (convolve(used.reshape(-1, used.shape[2]), window.taps) ** 2).reshape(used.shape).sum(axis=1)
        evidence.append(Evidence(score, np.maximum(information - spent, 0)))
    return Residual(fit, residual, weights, evidence)


@dataclass(frozen=True, eq=False)
class Misfit:
    """What ordinary galaxies look like, and how far they stray from that at each place and scale."""

    split: Splitter
    lines: Basis
    shape: Basis
    shape_scatter: Floats
    narrow_slack: Floats
    medium_slack: Floats
    broad_slack: Floats
    vast_slack: Floats

    def scan(self, flux: Floats, ivar: Floats) -> Scan:
        narrow, broad = self.split(flux, ivar)
        lines, shape = line_residual(self.lines, narrow), shape_residual(self.shape, self.shape_scatter, broad)
        slacks = (self.narrow_slack, self.medium_slack, self.broad_slack, self.vast_slack)
        tests = zip((NARROW, MEDIUM, BROAD, VAST), lines.evidence + shape.evidence, slacks, strict=True)
        return Scan(
            narrow.continuum, lines, shape, [Map(w, evidence.significance(slack)) for w, evidence, slack in tests]
        )
