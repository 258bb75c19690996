"""What a change looks like."""

from typing import NamedTuple

import numpy as np

from broker.detect.changes.comparison import Comparison, Search
from broker.detect.changes.pair import legendre
from broker.detect.changes.shapes import SUPERNOVA, Shape
from broker.detect.phenomena.definitions import BROAD_LINES
from broker.spectra.classes import QSO
from broker.support.arrays import Floats

LEAST_SIGMA = 3.5
AGAINST_WINDOW = 0.75
"""A known shape must reach this share of the significance of the best window, which assumes nothing."""
SUPERNOVA_LEAD = 1.03
"""Type II supernovae have broad Hα too, so a supernova must beat broad lines by this factor."""
CONTINUUM_TERMS = 7


class Explanation(NamedTuple):
    shape: Shape
    significance: float
    """Positive if it appeared, and negative if it faded."""
    light: Floats
    """What it adds to the later epoch in each bin."""
    runner_up: str | None = None
    in_flux: bool = False
    """Whether it was found in the fluxes as they were given, with no calibration fitted."""


def explain(comparison: Comparison) -> Explanation | None:
    """None if no known shape accounts for the change."""
    if comparison.spectral_class == QSO and (broad := _broad_lines_in_flux(comparison)):
        return broad
    size = len(comparison.pair.later)
    fits = [fit for search in comparison.searches.values() for fit in _best_of_each_name(search, size)]
    fits.sort(key=lambda fit: -abs(fit.significance) / (SUPERNOVA_LEAD if fit.shape.name == SUPERNOVA else 1))
    least = max(LEAST_SIGMA, AGAINST_WINDOW * float(abs(comparison.windows[2]).max()))
    if not fits or abs(fits[0].significance) < least:
        return None
    return fits[0]._replace(runner_up=fits[1].shape.name if len(fits) > 1 else None)


def _best_of_each_name(search: Search, size: int) -> list[Explanation]:
    best = {search.shapes[row].name: row for row in np.argsort(abs(search.significance)).tolist()}
    return [
        Explanation(
            search.shapes[row],
            float(search.significance[row]),
            search.amplitude[row] * search.placed.on_bins(row, size),
        )
        for row in best.values()
    ]


def _broad_lines_in_flux(comparison: Comparison) -> Explanation | None:
    """A quasar's lines fade with its continuum, which a fitted calibration hides. So fluxes are taken as given."""
    pair, search, ratio = comparison.pair, comparison.searches.get("lines"), comparison.pair.brightness_ratio
    if not (search and ratio):
        return None
    seen = comparison.residual.weight > 0
    noise = np.hypot(pair.later_noise, pair.earlier_noise / ratio)[seen]
    continuum = np.linalg.qr((legendre(CONTINUUM_TERMS, len(seen))[:, seen] / noise).T)[0]
    rows = np.vstack([pair.later - pair.earlier / ratio, search.placed.values])[:, seen] / noise
    difference, *shapes = rows - rows @ continuum @ continuum.T
    fits = []
    for shape, values, projected in zip(search.shapes, search.placed.values, shapes, strict=True):
        if shape.name == BROAD_LINES and (information := float(projected @ projected)) > 0:
            amplitude = float(projected @ difference) / information
            scatter = max(float(np.std(difference - amplitude * projected)), 1)
            fits.append(Explanation(shape, amplitude * information**0.5 / scatter, amplitude * values, in_flux=True))
    best = max(fits, key=lambda fit: abs(fit.significance), default=None)
    return best if best and abs(best.significance) >= LEAST_SIGMA else None
