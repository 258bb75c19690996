"""What a change looks like, and where it lies."""

from typing import NamedTuple

import numpy as np

from broker.detect.accounts.departures import Departure, departures
from broker.detect.changes.comparison import Comparison, windows_of
from broker.detect.changes.pair import legendre
from broker.detect.changes.residual import WINDOWS, Residual, scan_shapes
from broker.detect.changes.shapes import Shapes
from broker.detect.phenomena.definitions import BROAD_LINES, Phenomenon
from broker.detect.phenomena.library import Example
from broker.records.epoch import bin_wavelength
from broker.records.preview import Feature
from broker.spectra.classes import QSO
from broker.spectra.lines import lines_of
from broker.support.arrays import Floats

LEAST_SIGMA = 3.5
"""Noise alone fits the best of the shapes about this well."""
AGAINST_WINDOW, UNSOUGHT = 0.75, 0.95
"""A shape must reach this share of the best window's significance. One that no test seeks is rarer, and needs more."""
MOST_TRUSTED = 1.5
"""A greater change in brightness may be one of units."""
CONTINUUM_TERMS = 7
"""Enough to follow a quasar's continuum, and too few to follow its lines."""


class Explanation(NamedTuple):
    phenomenon: Phenomenon
    example: Example | None
    significance: float
    """Positive if it appeared, and negative if it faded."""
    light: Floats
    """What it adds to the later epoch in each bin."""
    runner_up: str | None = None
    in_flux: Residual | None = None
    """What it was found in, if that is the fluxes as they were given, with no calibration fitted."""


def explain(comparison: Comparison) -> Explanation | None:
    """None if no known shape accounts for the change."""
    if comparison.spectral_class == QSO and (broad := _broad_lines_in_flux(comparison)):
        return broad
    fits, window = [], abs(comparison.windows).max()
    for shapes in comparison.possible:
        fit = _best_fit(shapes, comparison, comparison.residual)
        if abs(fit.significance) >= max(LEAST_SIGMA, window * (AGAINST_WINDOW if shapes.test else UNSOUGHT)):
            fits.append(fit)
    if not fits:
        return None
    fits.sort(key=lambda fit: -abs(fit.significance))
    others = (fit.phenomenon.name for fit in fits if fit.phenomenon.name != fits[0].phenomenon.name)
    return fits[0]._replace(runner_up=next(others, None))


def _best_fit(shapes: Shapes, comparison: Comparison, residual: Residual) -> Explanation:
    rows = np.vstack([shapes.on(comparison.pair, comparison.redshift or 0, km_s) for km_s in shapes.velocities])
    score, information = scan_shapes(*residual, rows)
    # Some shapes are nearly the negatives of others, so the brightness has a say in whether light came or went.
    brighter = np.clip(comparison.pair.brightness_ratio or 1, 1 / MOST_TRUSTED, MOST_TRUSTED)
    best = int((score**2 / information * brighter ** (np.sign(score) / 2)).argmax())
    light = np.repeat(rows[best], shapes.span)[: len(residual.weights)] * float(score[best] / information[best])
    example = shapes.examples[best % len(shapes.examples)] if shapes.examples else None
    return Explanation(shapes.phenomenon, example, float(score[best] / np.sqrt(information[best])), light)


def _broad_lines_in_flux(comparison: Comparison) -> Explanation | None:
    """A quasar's lines fade with its continuum, which a fitted calibration hides. So fluxes are taken as given."""
    pair, ratio, seen = comparison.pair, comparison.pair.brightness_ratio, comparison.residual.weights > 0
    broad = next((each for each in comparison.possible if each.phenomenon.name == BROAD_LINES), None)
    if not (broad and ratio):
        return None
    difference, continuum = pair.later - pair.earlier / ratio, legendre(CONTINUUM_TERMS, len(seen)) / min(ratio, 1)
    weights = np.where(seen, np.hypot(pair.later_noise, pair.earlier_noise / ratio), np.inf) ** -2
    rough = Residual.of(difference, weights, continuum)
    light = _best_fit(broad, comparison, rough).light
    chi_squared = float(np.nanmean((rough.left_beside(light) - light) ** 2 * weights))
    residual = Residual.of(difference, weights / max(chi_squared, 1), continuum)
    best = _best_fit(broad, comparison, residual)
    return best._replace(in_flux=residual) if abs(best.significance) >= LEAST_SIGMA else None


def features_of(comparison: Comparison, explanation: Explanation | None) -> list[Feature]:
    """The ranges that changed most. For a quasar, whose whole continuum changes, they are its lines."""
    residual, windows = comparison.residual, comparison.windows
    if explanation and explanation.in_flux:
        residual, drawn = explanation.in_flux, explanation.light
        windows = windows_of(comparison.pair, residual, 0)[0]
    else:
        drawn = residual.left_beside(explanation.light if explanation else np.zeros_like(residual.weights))
    maps = {window: row[: -(-len(row) // window.width)] for window, row in zip(WINDOWS, windows, strict=True)}
    return [_feature(each, comparison) for each in departures(maps, drawn, residual.weights)]


def _feature(departure: Departure, comparison: Comparison) -> Feature:
    bins, (weighted, weights, _) = np.arange(departure.start, departure.stop), comparison.residual
    if 2 * len(seen := bins[weights[bins] > 0]) < len(bins) and len(seen):  # Its evidence is from beside a gap.
        sides = np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1)
        bins = max(sides, key=lambda side: departure.strength * weighted[side].sum())
    observed = bin_wavelength(comparison.pair.first + np.array([bins[0], bins[-1] + 1], float))
    first, last = (observed / (1 + (comparison.redshift or 0))).round(1).tolist()
    lines, middle, reach = lines_of(comparison.spectral_class), (first + last) / 2, max((last - first) / 4, last / 1000)
    # A line that fades leaves a deficit, so the sign is no guide to whether it is one of emission.
    near = (line.name for line in (*lines.emission, *lines.absorption) if abs(line.wavelength - middle) <= reach)
    return Feature(
        rest=(first, last),
        observed=tuple(observed.round(1).tolist()),
        sign="excess" if departure.strength > 0 else "deficit",
        strength=round(abs(departure.strength), 1),
        line=None if comparison.redshift is None else next(near, None),
    )
