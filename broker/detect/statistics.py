"""Reduce a scan to a few numbers, each of which grows with one way of being strange."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from broker.arrays import Floats, Ints
from broker.detect.misfit import Scan
from broker.detect.windows import by_fours
from broker.jit import kernel
from broker.spectra.grid import Grid
from broker.spectra.lines import ABSORPTION, H_ALPHA, STRONG_EMISSION, WEAK_EMISSION
from broker.spectra.preprocess import Batch

WINGS, H_ALPHA_WINGS = 20, 45  # pixels; active nuclei give the strong lines wings of 1,400 km/s, and Hα wider ones
CORE, WEAK_CORE = 6, 5  # pixels within which an ordinary line's own depth or height varies
LINE_CAP = np.float32(5)  # σ that one line may add to a system, so that it takes several
SAME_SYSTEM = 4  # pixels of shift within which a system is the galaxy's own
ROUGHNESS_CAP = np.float32(1.5)  # σ; a few strong features then add nothing to a spectrum's roughness


class Statistic(IntEnum):
    EMISSION = 0  # the strongest narrow excess anywhere
    CLEAR_EMISSION = 1  # the same away from known lines, where ordinary galaxies vary far less
    MEDIUM_FEATURE = 2  # the strongest medium feature away from known lines
    ABSORPTION = 3  # the strongest narrow deficit away from known lines
    SYSTEM = 4  # the usual absorption lines again, at any other redshift
    BROAD_FEATURE = 5
    SHAPE = 6  # the mean misfit of the continuum
    EXTREMITY = 7  # how far the continuum's coefficients lie from an ordinary galaxy's


# Each statistic's relative share of the alerts. Few look at the continuum, and it holds half of what can be novel.
SHARES = np.array([3.0 if statistic in (Statistic.BROAD_FEATURE, Statistic.SHAPE) else 1.0 for statistic in Statistic])
# Which conditions may excuse each statistic. Roughness makes narrow peaks by chance, but a blend or a diluted
# spectrum is rough all over because it is novel, so it excuses nothing else.
EXCUSES = np.array([[True, True, statistic <= Statistic.CLEAR_EMISSION, True] for statistic in Statistic])


@dataclass(frozen=True, eq=False)
class Statistics:
    """Where each statistic looks: 1 or 0 for each pixel or bin."""

    clear: Floats
    clear_bins: Floats
    unabsorbed: Floats
    absorption_lines: Ints

    @classmethod
    def on(cls, grid: Grid) -> Self:
        near = (
            grid.near(STRONG_EMISSION, WINGS)
            | grid.near([H_ALPHA], H_ALPHA_WINGS)
            | grid.near(WEAK_EMISSION, WEAK_CORE)
        )
        masks = ~near, by_fours(near[None].astype(np.float32))[0] == 0, ~grid.near(STRONG_EMISSION + ABSORPTION, CORE)
        clear, clear_bins, unabsorbed = (mask.astype(np.float32) for mask in masks)
        lines = grid.pixels_of(ABSORPTION)
        return cls(clear, clear_bins, unabsorbed, lines[grid.holds(lines)])

    def __call__(self, scan: Scan) -> Floats:
        """A column for each Statistic."""
        narrow, medium, broad = (each.values for each in scan.maps)
        values = np.empty((len(narrow), len(Statistic)), np.float32)
        values[:, Statistic.EMISSION] = narrow.max(axis=1)
        values[:, Statistic.CLEAR_EMISSION] = (narrow * self.clear).max(axis=1)
        values[:, Statistic.MEDIUM_FEATURE] = abs(medium * self.clear_bins).max(axis=1)
        values[:, Statistic.ABSORPTION] = -(narrow * self.unabsorbed).min(axis=1)
        values[:, Statistic.SYSTEM] = self.systems(scan).max(axis=1)
        values[:, Statistic.BROAD_FEATURE] = abs(broad).max(axis=1)
        values[:, Statistic.SHAPE] = abs(broad).sum(axis=1) / np.maximum((scan.shape.weights > 0).sum(axis=1), 1)
        values[:, Statistic.EXTREMITY] = np.linalg.norm(scan.shape.fit.coefficients, axis=1)
        return values

    def systems(self, scan: Scan) -> Floats:
        """The significance of the absorption lines together, at each shift from −size to size pixels."""
        return _systems(scan.maps[0].values, self.absorption_lines)


def conditions(scan: Scan, batch: Batch) -> Floats:
    """What an ordinary galaxy's statistics depend on: ln S/N, coverage, roughness of the residual, and emission."""
    roughness = _roughness(scan.maps[0].values) / np.maximum(batch.coverage, 0.01)
    return np.column_stack([np.log(np.maximum(batch.snr, 0.1)), batch.coverage, roughness, np.log1p(scan.emission)])


@kernel
def _roughness(narrow: Floats) -> Floats:
    means = np.empty(len(narrow), np.float32)
    for n in range(len(narrow)):
        total = np.float32(0)
        for j in range(narrow.shape[1]):
            total += abs(narrow[n, j]) if abs(narrow[n, j]) < ROUGHNESS_CAP else ROUGHNESS_CAP
        means[n] = total / narrow.shape[1]
    return means


@kernel
def _systems(narrow: Floats, lines: Ints) -> Floats:
    count, size = narrow.shape
    totals, depth = np.zeros((count, 2 * size), np.float32), np.empty(size, np.float32)
    scale = np.float32(-1 / np.sqrt(max(len(lines), 1)))
    for n in range(count):
        for j in range(size):
            value = narrow[n, j]
            depth[j] = scale * (LINE_CAP if value > LINE_CAP else -LINE_CAP if value < -LINE_CAP else value)
        for line in lines:
            shifted = totals[n, size - line :]
            for j in range(size):
                shifted[j] += depth[j]
        for j in range(size - SAME_SYSTEM, size + SAME_SYSTEM + 1):
            totals[n, j] = 0
    return totals
