"""Each known phenomenon's best account of a spectrum's residual, before they are compared."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broker.detect.examination import Examiner
from broker.detect.misfit.scan import Scan
from broker.detect.misfit.split import FAINTEST, with_lines
from broker.detect.phenomena import patterns
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import Example
from broker.detect.phenomena.odds import BLEND_COST, Odds
from broker.detect.phenomena.patterns import Pattern
from broker.detect.phenomena.templates import Templates
from broker.spectra.preprocess import Batch
from broker.support.arrays import Floats, Ints

CHANCE = 0.03  # that noise alone gives a proposal for one phenomenon, wherever it may lie
COMPANIONS = 3.0  # σ that a pattern's other lines must reach together, without its strongest
BEYOND_THE_STARS = 9  # pixels: a redshift of 0.002 on the default grid
SEEN = 2.5  # σ at which a line is marked in the plot
SAME_LINE = 8  # pixels within which the lines of a pattern that is not resolved count as one
LEAST_LOG_ODDS = 1.0  # for examples that are searched for to be proposed
SURE = 4.5  # the σ that they need in what another phenomenon has left
TYPE_DOUBT = 4.0  # a real object may miss the examples of its own type by the best χ² divided by this


class Proposal(NamedTuple):
    phenomenon: Phenomenon
    light: Floats  # on the grid, in the spectrum's own units
    significance: float
    cost: float  # the χ² that its free parameters would explain in noise
    shift: float  # pixels from the object's own frame
    lines: tuple[tuple[str, float], ...] = ()  # the name and the pixel of each that is seen
    example: Example | None = None
    is_blend: bool = False  # of several examples
    is_weighed: bool = False  # against its mimics, by its own search


def proposals(
    examiner: Examiner, scan: Scan, row: Batch, wanted: set[Phenomenon], *, is_remainder: bool
) -> Iterator[Proposal]:
    """For a batch of one row."""
    flux, redshift = row.flux[0], float(examiner.shifts(row)[0])
    weights = scan.lines.weights / np.maximum(scan.continuum, FAINTEST) ** 2
    # Narrow lines stand on the spectrum's own continuum. That follows a wide line, so those stand on the model's.
    models = (
        with_lines(scan.continuum, scan.lines.fit.model),
        examiner.misfit.split.join(scan.shape.fit.model, scan.lines.fit.model),
    )
    local, overall = (np.where(weights > 0, flux - model, np.float32(0)) for model in models)
    for phenomenon, pattern in examiner.known.patterns:
        if phenomenon in wanted:
            residual = local if pattern.scale == 1 else overall
            found = patterns.search(pattern, scan, examiner.zones.clear, _nearest(phenomenon, redshift))
            yield from _of_lines(phenomenon, pattern, found, scan, residual, weights, redshift)
    for templates in examiner.known.templates:
        if (phenomenon := templates.phenomenon) not in wanted:
            continue
        if (odds := examiner.odds.get(phenomenon)) and not phenomenon.sharp_features:
            yield from _of_search(odds, row, is_remainder)
        else:
            yield from _of_examples(templates, scan, _nearest(phenomenon, redshift))


def _nearest(phenomenon: Phenomenon, redshift: float) -> float:
    """How far to the blue another object may lie. A galaxy as near as the stars is more likely one of them."""
    return redshift - BEYOND_THE_STARS if phenomenon.has_own_redshift and phenomenon.frame == "object" else redshift


def _of_lines(
    phenomenon: Phenomenon,
    pattern: Pattern,
    found: tuple[float, float],
    scan: Scan,
    residual: Floats,
    weights: Floats,
    redshift: float,
) -> Iterator[Proposal]:
    significance, shift = found
    trials = _trials(pattern.shifts[1] - pattern.shifts[0], pattern.scale, len(residual))
    if significance**2 < 2 * math.log(trials / CHANCE):
        return
    fit = patterns.fit(pattern, residual, weights, redshift, shift)
    shift = fit.shift + patterns.origin_of(pattern, redshift)
    pixels, values = pattern.centres + shift, patterns.map_for(pattern, scan)
    cells = np.floor((pixels + 0.5) / pattern.scale).astype(int)
    z = np.where((cells >= 0) & (cells < len(values)), values.take(cells, mode="clip"), 0) * np.sign(pattern.heights)
    others = abs(pattern.heights) * (z != 0) * (abs(pixels - pixels[z.argmax()]) > max(SAME_LINE, 3 * fit.width))
    if phenomenon.one_line_is_enough or others @ z > COMPANIONS * math.sqrt(others @ others):
        seen = tuple(
            (phenomenon.lines[k].name, float(pixels[k])) for k in np.flatnonzero((z > SEEN) & (fit.amplitudes > 0))
        )
        whole = math.sqrt(float(z.clip(0) ** 2 @ (fit.amplitudes > 0)))
        cost = 2 * math.log(trials) + np.count_nonzero(fit.amplitudes) + 1
        yield Proposal(phenomenon, fit.light, max(whole, significance), float(cost), shift, seen)


def _of_examples(templates: Templates, scan: Scan, redshift: float) -> Iterator[Proposal]:
    phenomenon, fits = templates.phenomenon, templates.best(scan, redshift)
    low, high = (km_s / templates.grid.km_s for km_s in phenomenon.velocities_km_s)
    trials = _trials(high - low, 1, len(scan.narrow)) * math.sqrt(len(templates.examples))
    if (significance := float(fits.significance.max())) ** 2 >= 2 * math.log(trials / CHANCE):
        best = _of_likeliest_type(fits.significance**2, templates.types)
        shift, cost = int(fits.shift[best]), 2 * math.log(trials) + 1
        light = np.float32(fits.amplitude[best]) * templates.light(best, shift)
        yield Proposal(phenomenon, light, significance, cost, shift, (), templates.examples[best])


def _of_search(odds: Odds, row: Batch, is_remainder: bool) -> Iterator[Proposal]:
    """The same for examples that are searched for, which have a closer model of the host.

    What another phenomenon has left is no ordinary host. There the examples are not blended, and must prove more.
    """
    templates, weighing = odds.templates, odds.weigh(row.flux[0], row.ivar[0])
    is_likely = odds.significance(weighing, row.snr[0]) > SURE if is_remainder else weighing.total > LEAST_LOG_ODDS
    if not is_likely or odds.is_mimicked(weighing):
        return
    examples, significance = odds.examples_of(weighing.rows), math.sqrt(weighing.chi2.max() / weighing.doubt)
    best = _of_likeliest_type(2 * weighing.log_odds, templates.types[examples])
    light, count = odds.blend(
        weighing.fit, int(weighing.rows[best]), 1 if is_remainder else templates.phenomenon.blended
    )
    cost, example = (count - 1) * BLEND_COST, templates.examples[examples[best]]
    yield Proposal(templates.phenomenon, light, significance, cost, 0, (), example, count > 1, is_weighed=True)


def _of_likeliest_type(chi2: Floats, types: Ints) -> int:
    """Every example votes for its type, so that one which fits a little better by chance does not decide."""
    votes = np.exp((chi2 - chi2.max()) / max(2, chi2.max() / TYPE_DOUBT))
    likeliest = (np.bincount(types, votes) / np.sqrt(np.bincount(types).clip(1))).argmax()
    return int(np.where(types == likeliest, chi2, -1).argmax())


def _trials(shifts: float, scale: int, size: int) -> float:
    """About how many independent places a range of shifts holds."""
    return max(min(shifts, 2 * size) / (3 * scale), 1)
