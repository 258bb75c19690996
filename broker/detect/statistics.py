"""Reduce a scan to a few numbers, each of which grows with one way of being strange."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from broker.arrays import Bools, Floats, Ints
from broker.detect.misfit import BROAD, MEDIUM, Scan
from broker.jit import kernel
from broker.spectra.grid import Grid
from broker.spectra.lines import ABSORPTION, STRONG_EMISSION, WEAK_EMISSION

NAMES = "em ab ke ka mem mab mkn sysA sysE a0 a1 h0 h1 am cc cchi".split()


@dataclass(frozen=True, eq=False)
class Statistics:
    """Where galaxies are known to vary."""

    emitting: Bools
    absorbing: Bools
    blended: Bools
    h_alpha: Bools
    absorption_lines: Ints
    emission_lines: Ints

    @classmethod
    def on(cls, grid: Grid) -> Self:
        return cls(
            grid.near(STRONG_EMISSION + WEAK_EMISSION, 4),
            grid.near(STRONG_EMISSION + ABSORPTION, 6),
            grid.near(STRONG_EMISSION, 10)[:: MEDIUM.width].copy(),
            grid.near(STRONG_EMISSION[5:6], 84)[:: BROAD.width].copy(),
            grid.pixels_of(ABSORPTION),
            grid.pixels_of(STRONG_EMISSION),
        )

    def __call__(self, scan: Scan) -> Floats:
        u, m, b, v = (each.values for each in scan.maps)
        n = (scan.shape.weights > 0).sum(1).clip(1)
        return np.column_stack(
            [
                (u * ~self.emitting).max(1),
                (-u * ~self.absorbing).max(1),
                (u * self.emitting).max(1),
                (-u * self.absorbing * ~self.emitting).max(1),
                (m * ~self.blended).max(1),
                (-m * ~self.blended).max(1),
                abs(m * self.blended).max(1),
                _system(-u, self.absorption_lines),
                _system(u, self.emission_lines),
                abs(b * ~self.h_alpha).max(1),
                abs(v * ~self.h_alpha).max(1),
                abs(b * self.h_alpha).max(1),
                abs(v * self.h_alpha).max(1),
                abs(v * ~self.h_alpha).sum(1) / n,
                np.sqrt((scan.shape.fit.coefficients**2).sum(1)),
                np.sqrt(np.minimum(scan.shape.values**2 * scan.shape.weights, 16).sum(1) / n),
            ]
        )


def _system(u, px):
    px = px[(px >= 0) & (px < u.shape[1])]
    pad = np.pad(u.clip(-5, 5), ((0, 0), (2000, 2000)))
    t = sum(pad[:, 2000 + p - 1200 : 2000 + p + 1800] for p in px) / np.sqrt(len(px))
    t[:, 1196:1205] = 0
    return t.max(1)
