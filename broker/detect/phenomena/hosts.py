"""A closer model of ordinary objects than the scan's, against which a faint example is weighed.

Each strong emission line has a bin of its own, because a galaxy's lines say what colour its stars should have.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from broker.detect.misfit.basis import Basis, fit_row
from broker.detect.misfit.split import SHAPE_KNEE, Broad
from broker.jit import kernel, summing_kernel
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.support.arrays import Floats, Ints

WIDTH, LINE_CORE = 24, 3  # pixels in a bin between the lines, and on each side of a line in its own
RANK = 27  # with the overall level, a multiple of the four that the fit takes at a time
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
        return measure_bins(self, flux, ivar)


class HostFit(NamedTuple):
    """What the model leaves of one spectrum. Everything is weighted for added light, given in bins."""

    weighted: Floats  # the residual times the inverse covariance
    weights: Floats
    absorbable: Floats  # its product with a light, squared and summed, is the information that the fit has used
    chi2: float
    bins: int  # that were observed

    def pulled(self, light: Floats) -> Floats:
        """A light times the inverse covariance."""
        return np.asarray(light * self.weights - (light @ self.absorbable.T) @ self.absorbable)


class Hosts(NamedTuple):
    mean: Floats
    vectors: Floats
    scatter: Floats  # the variance in each bin that neither the vectors nor the noise explain

    @classmethod
    def learn(cls, values: Floats, precision: Floats, seed: int = 0) -> Self:
        """From rows of `Bins.measure`."""
        from broker.detect.misfit.learning import learn_continuum  # It loads scikit-learn, which serving does without.

        basis, scatter = learn_continuum(Broad(values, precision), min(RANK, values.shape[1] // 2), seed)
        return cls(*basis, scatter)

    def fit(self, measured: Broad) -> HostFit:
        weighted, weights, pull, root, chi2 = fit_host(self, measured)
        return HostFit(weighted, weights, root @ self.vectors * pull, chi2, int(np.count_nonzero(weights)))


@kernel
def measure_bins(bins: Bins, flux: Floats, ivar: Floats) -> Broad:
    values, precision = np.empty_like(bins.levels), np.empty_like(bins.levels)
    knee = np.float32(SHAPE_KNEE)
    for b, (fluxes, guides, weights, count) in enumerate(_bin_sums(bins, flux, ivar)):
        level = fluxes / max(guides, np.float32(1e-9)) * bins.levels[b]
        values[b] = np.arcsinh(level / knee)
        precision[b] = weights * (level * level + knee * knee) if 2 * count >= bins.widths[b] else 0
    return Broad(values, precision)


@summing_kernel
def _bin_sums(bins: Bins, flux: Floats, ivar: Floats) -> Floats:
    """For each bin: the weighted flux, the weighted guide, the weights and the number of pixels that were observed."""
    sums, guide, zero = np.empty((len(bins.starts), 4), np.float32), bins.guide, np.float32(0)
    for b in range(len(sums)):
        fluxes = guides = weights = count = zero
        for j in range(np.uint64(bins.starts[b]), np.uint64(bins.starts[b] + bins.widths[b])):
            x, w = flux[j], ivar[j]
            fluxes, guides = fluxes + w * (x if w > 0 else zero), guides + w * guide[j]
            weights, count = weights + w, count + np.float32(w > 0)
        sums[b, 0], sums[b, 1], sums[b, 2], sums[b, 3] = fluxes, guides, weights, count
    return sums


@kernel
def fit_host(hosts: Hosts, measured: Broad) -> tuple[Floats, Floats, Floats, Floats, float]:
    """A `HostFit`'s weighted residual and weights, what weighs a light for the basis, the fit's root, and its χ²."""
    values, precision = measured
    trust, pull = np.empty_like(values), np.empty_like(values)
    weighted, weights = np.empty_like(values), np.empty_like(values)
    for b in range(len(values)):
        trust[b] = precision[b] / (np.float32(1) + precision[b] * hosts.scatter[b])
    coefficients, root, model = fit_row(Basis(hosts.mean, hosts.vectors), values, trust)
    chi2 = 0.0
    for coefficient in coefficients:
        chi2 += coefficient * coefficient
    for b in range(len(values)):
        residual = values[b] - model[b]
        # Light adds less to a logarithm where it is bright, so under a strong feature the slope is taken halfway up.
        excess = max(residual - SURE_EXCESS / np.sqrt(trust[b] + np.float32(1e-9)), 0)
        growth = np.exp(np.float32(model[b] + excess / 2))
        gain = np.float32(2 / SHAPE_KNEE) / (growth + np.float32(1) / growth)
        pull[b] = trust[b] * gain
        weighted[b], weights[b] = pull[b] * residual, pull[b] * gain
        chi2 += trust[b] * residual * residual
    return weighted, weights, pull, root, chi2
