"""A closer model of ordinary objects than the scan's, against which a faint example is weighed.

Each strong emission line has a bin of its own, because a galaxy's lines say what colour its stars should have.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from broker.detect.misfit.basis import Basis, fit_row, fit_rows
from broker.detect.misfit.split import SHAPE_KNEE, Broad
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.support.arrays import Floats, Ints

WIDTH, LINE_CORE = 24, 3  # pixels in a bin between the lines, and on each side of a line in its own
RANK = 27  # with the overall level, a multiple of the four that the fit takes at a time
ROWS_PER_VECTOR = 10  # a basis any larger would learn single spectra
ROUNDS = 3  # of finding the basis and the scatter, each given the other
ORDINARY_SHARE = 0.98  # the rest fit worst, and do not shape the basis
OUTLIER_DEGREES = 5  # of the Student t that discounts outlying bins
SCATTER_CLIP = 3  # σ beyond which a bin adds no more to the scatter
FIRST_SCATTER, LEAST_SCATTER = 0.01, 0.003
LEVEL_FREEDOM = 0.3  # σ of the logarithm of a spectrum's normalisation
SURE_EXCESS = 3  # σ beyond which a bin's excess is light, and not noise


class Bins(NamedTuple):
    starts: Ints
    widths: Floats
    guide: Floats  # the population's mean without its emission lines, which gives a bin's form across its gaps
    levels: Floats  # the guide's mean in each bin

    @classmethod
    def on(cls, grid: Grid, lines: LineList, guide: Floats) -> Self:
        centres = np.sort(grid.pixels_of(lines.strong_emission))
        between = (centres[:-1] + centres[1:] + 1) // 2
        firsts = np.maximum(centres - LINE_CORE, np.append(0, between)[: len(centres)])
        stops = np.minimum(centres + LINE_CORE + 1, np.append(between, grid.size)[: len(centres)])
        edges = np.unique(np.concatenate([[0, grid.size], firsts, stops]).clip(0, grid.size))
        parts = (np.linspace(a, b, max(round((b - a) / WIDTH), 1), endpoint=False) for a, b in pairwise(edges))
        starts = np.concatenate(list(parts)).astype(int)
        widths = np.diff(starts, append=grid.size).astype(np.float32)
        return cls(starts, widths, guide, np.add.reduceat(guide, starts) / widths)

    @property
    def middles(self) -> Floats:
        return self.starts + (self.widths - 1) / 2

    def means(self, light: Floats) -> Floats:
        return np.asarray(np.add.reduceat(light, self.starts, axis=-1) / self.widths, np.float32)

    def measure(self, flux: Floats, ivar: Floats) -> Broad:
        """A spectrum on the nearly logarithmic scale of the scan. A bin that is mostly masked has no precision."""
        seen = ivar > 0
        rows = np.array([np.where(seen, flux * ivar, 0), ivar * self.guide, ivar, seen], np.float32)
        fluxes, guides, weights, counts = np.add.reduceat(rows, self.starts, axis=1)
        level = fluxes / np.maximum(guides, 1e-9) * self.levels
        return Broad(np.arcsinh(level / SHAPE_KNEE), weights * (2 * counts >= self.widths) * (level**2 + SHAPE_KNEE**2))


class HostFit(NamedTuple):
    """What the model leaves of one spectrum. Everything is weighted for added light, given in bins."""

    weighted: Floats  # the residual times the inverse covariance
    weights: Floats
    absorbable: Floats  # its product with a light, squared and summed, is the information that the fit has used
    chi2: float
    bins: int  # that were observed

    def information(self, lights: Floats) -> Floats:
        used = lights @ self.absorbable.T
        return np.asarray(np.maximum(lights**2 @ self.weights - np.vecdot(used, used), 1e-3))

    def pulled(self, light: Floats) -> Floats:
        """A light times the inverse covariance."""
        return np.asarray(light * self.weights - (self.absorbable @ light) @ self.absorbable)

    def allowing(self, light: Floats) -> "HostFit":
        """The fit if the model could also add any amount of a light."""
        root = self.information(light[None]) ** 0.5
        pulled, significance = self.pulled(light) / root, light @ self.weighted / root
        return self._replace(
            weighted=self.weighted - significance * pulled,
            absorbable=np.vstack([self.absorbable, pulled]),
            chi2=self.chi2 - float(significance[0]) ** 2,
        )


class Hosts(NamedTuple):
    mean: Floats
    vectors: Floats
    scatter: Floats  # the variance in each bin that neither the vectors nor the noise explain

    @classmethod
    def learn(cls, values: Floats, precision: Floats) -> Self:
        """Factor analysis of rows of `Bins.measure`. The last fit stands in for a missing, noisy or outlying bin."""
        rank = min(max(len(values) // ROWS_PER_VECTOR, 1), RANK, values.shape[1] // 2)
        scatter, kept = np.full(values.shape[1], FIRST_SCATTER**2, np.float32), np.ones(len(values), bool)
        weights = _with_scatter(precision, scatter)
        model, trust = (weights * values).sum(axis=0) / (weights.sum(axis=0) + 1e-6), np.ones_like(values)
        for _ in range(ROUNDS):
            # A bin's usual weight is its median among the spectra that observed it.
            usual = np.quantile(weights, 0.5, axis=0, weights=weights.clip(1e-6, 1), method="inverted_cdf") + 1
            filled = model + np.minimum(2 * weights / usual, 1) * trust * (values - model)
            basis = _leading_vectors(filled[kept], usual, rank)
            coefficients, root, model = fit_rows(basis, values, weights)
            doubt = ((root @ basis.vectors) ** 2).sum(axis=1)
            squares = (values - model) ** 2
            scatter = _scatter((squares + doubt)[kept], precision[kept], scatter)
            weights = _with_scatter(precision, scatter)
            trust = np.minimum((OUTLIER_DEGREES + 1) / (OUTLIER_DEGREES + squares * weights), 1)
            badness = (squares * weights).sum(axis=1) / (weights > 0).sum(axis=1).clip(1) + (coefficients**2).mean(
                axis=1
            )
            kept = badness <= np.quantile(badness, ORDINARY_SHARE)
        return cls(basis.mean, np.vstack([basis.vectors, LEVEL_FREEDOM * np.tanh(basis.mean)]), scatter)

    def fit(self, measured: Broad) -> HostFit:
        values, weights = measured.values, _with_scatter(measured.precision, self.scatter)
        coefficients, root, model = fit_row(Basis(self.mean, self.vectors), values, weights)
        residual = values - model
        # Light adds less to a logarithm where it is bright, so under a strong feature the slope is taken halfway up.
        excess = np.maximum(residual - SURE_EXCESS / np.sqrt(weights + 1e-9), 0)
        gain = 1 / (SHAPE_KNEE * np.cosh(model + excess / 2))
        pull = weights * gain
        chi2 = float(weights @ residual**2 + coefficients @ coefficients)
        return HostFit(pull * residual, pull * gain, root @ self.vectors * pull, chi2, int(np.count_nonzero(weights)))


def _with_scatter(precision: Floats, scatter: Floats) -> Floats:
    return precision / (1 + precision * scatter)


def _leading_vectors(rows: Floats, weights: Floats, rank: int) -> Basis:
    """Each is as long as the rows' spread along it, less the noise's."""
    mean, scale = rows.mean(axis=0), np.sqrt(weights)
    whitened = ((rows - mean) * scale).astype(float)
    variances, directions = np.linalg.eigh(whitened.T @ whitened / len(rows))
    spreads = np.sqrt((variances[-rank:] - np.median(variances) / 2).clip(1e-6))
    return Basis(mean, np.ascontiguousarray((directions[:, -rank:] * spreads).T / scale, np.float32))


def _scatter(squares: Floats, precision: Floats, last: Floats) -> Floats:
    noise, say = 1 / precision.clip(1e-6), _with_scatter(precision, last) ** 2
    excess = np.minimum(squares, SCATTER_CLIP**2 * (noise + last)) - noise
    return np.asarray(np.maximum(((say * excess).sum(axis=0) + 1) / (say.sum(axis=0) + 1), LEAST_SCATTER**2))
