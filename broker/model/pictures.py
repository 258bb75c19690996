"""What an account draws: a spectrum, the ordinary object under it, any light on top, and where they part."""

from typing import NamedTuple

import numpy as np

from broker.detect.accounts.contest import Contender
from broker.detect.accounts.departures import Departure, binned, departures
from broker.detect.examination import Examiner
from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, Scan
from broker.detect.misfit.split import FAINTEST
from broker.detect.misfit.statistics import systems
from broker.detect.misfit.windows import Window, evidence_under, significance
from broker.detect.phenomena.library import Example
from broker.detect.phenomena.templates import running_mean
from broker.model.evidence import Evidence
from broker.model.population import MisfitTests
from broker.spectra.classes import noun
from broker.spectra.grid import Grid
from broker.spectra.preprocess import on_own_grid
from broker.support.arrays import Floats

USUAL_VECTORS, USUAL = 3, 2.0  # an ordinary continuum is drawn from so many vectors, each within so many σ
BESIDE_A_CONTINUUM = 8.0  # σ that a narrower feature needs, to be listed in an alert about the continuum
FEATURELESS = 601  # pixels over which a transient is averaged to leave only its colour
FAINT_LINES = 0.3  # of the continuum; emission below this is not worth marking


class Picture(NamedTuple):
    """On one grid, at rest."""

    grid: Grid
    redshift: float
    flux: Floats
    ivar: Floats
    model: Floats
    departures: list[Departure]  # from the model
    light: Floats | None = None  # added to the model
    lines: tuple[tuple[str, float], ...] = ()  # names and pixels
    caption: str | None = None
    judged: Evidence | None = None  # whose row it is


def _of_row(evidence: Evidence, model: Floats, maps: dict[Window, Floats], weights: Floats) -> Picture:
    row = evidence.row
    found = departures(maps, row.flux[0] - model, weights)
    return Picture(
        evidence.population.grid, float(row.redshift[0]), row.flux[0], row.ivar[0], model, found, judged=evidence
    )


def _maps(examiner: Examiner, scan: Scan) -> dict[Window, Floats]:
    """What the tests look at."""
    narrow = np.where(scan.narrow > 0, scan.narrow, scan.narrow * examiner.zones.unabsorbed)
    narrow[: examiner.grid.pixels_below(examiner.lines.forest_below)] = 0
    return {NARROW: narrow, MEDIUM: scan.medium, BROAD: scan.broad}


def _weights(scan: Scan) -> Floats:
    return np.asarray(scan.lines.weights / np.maximum(scan.continuum, FAINTEST) ** 2, np.float32)


def with_light(evidence: Evidence, examiner: Examiner, scan: Scan, host: Floats, light: Floats | None) -> Picture:
    return _of_row(evidence, host, _maps(examiner, scan), _weights(scan))._replace(light=light)


def of_things(evidence: Evidence, examiner: Examiner, scan: Scan, things: list[Contender], known: int) -> Picture:
    """Of things that were taken out in turn. The first `known` are drawn; if others follow, as part of the model."""
    left, light = things[-1].remainder, sum((each.light for each in things[:known]), np.float32(0))
    host = examiner.model(left.scan) / np.float32(left.scale)
    if known == len(things):
        lines = tuple(line for each in things for line in each.proposal.lines)
        return with_light(evidence, examiner, scan, host, np.asarray(light))._replace(lines=lines)
    return with_light(evidence, examiner, things[known - 1].remainder.scan if known else scan, host + light, None)


def as_fitted(evidence: Evidence) -> Picture:
    """Beside the ordinary object that fits best, with nothing singled out."""
    population, scan = evidence.population, evidence.scan
    nearest = population.fisher.means[evidence.scores.cluster or 0].astype(np.float32)
    model = population.misfit.examiner.model(scan) if population.misfit and scan else nearest
    return _of_row(evidence, model, {}, evidence.row.ivar[0])


def as_ordinary(evidence: Evidence) -> Picture:
    """With the lines marked that show its redshift."""
    lines, emits = evidence.population.lines, evidence.scan and evidence.scan.emission > FAINT_LINES
    marked = (lines.strong_emission if emits else lines.absorption) or lines.emission
    places = tuple((line.name, float(evidence.population.grid.pixel(line.wavelength))) for line in marked)
    return as_fitted(evidence)._replace(lines=places)


def as_misfit(evidence: Evidence, tests: MisfitTests, scan: Scan, leading: str) -> Picture:
    """Where the score test fails, as its `leading` statistic saw it."""
    examiner, objects = tests.examiner, noun(evidence.population.spectral_class)
    maps, model, caption = _maps(examiner, scan), examiner.model(scan), None
    if leading == "absorption_system":
        shift = systems(scan.narrow, examiner.zones.absorption_lines).argmax() - examiner.grid.size
        redshift = (1 + evidence.row.redshift[0]) * 10 ** (shift * examiner.grid.step) - 1
        caption = f"a second set of absorption lines at z = {round(redshift, 3) + 0:.3f}"
    elif leading in ("continuum_misfit", "blue_misfit", "extreme_continuum"):
        caption = f"a continuum unlike any ordinary {objects}'s"
        maps = {window: values * (abs(values) > BESIDE_A_CONTINUUM) for window, values in maps.items()}
        model, maps[BROAD] = _usual_object(examiner, scan)
    if evidence.statistic("featureless"):
        caption = f"none of the lines of a {objects} at this redshift"
    return _of_row(evidence, model, maps, _weights(scan))._replace(caption=caption)


def _usual_object(examiner: Examiner, scan: Scan) -> tuple[Floats, Floats]:
    """The best fit follows even a strange continuum. This gives the nearest usual one, and the departures from that."""
    misfit, shape = examiner.misfit, scan.shape
    (mean, vectors), weights, leading = misfit.shape, shape.weights, shape.fit.coefficients[:-1][:USUAL_VECTORS]
    values = shape.fit.model + shape.weighted / np.where(weights > 0, weights, np.inf)
    usual, level = mean + leading.clip(-USUAL, USUAL) @ vectors[: len(leading)], vectors[-1]
    usual = (usual + level * (weights * level @ (values - usual)) / (weights * level @ level + 1)).astype(np.float32)
    broad = significance(
        evidence_under(BROAD, (weights * (values - usual)).astype(np.float32), weights), misfit.broad, 0.0
    )
    return misfit.split.join(usual, scan.lines.fit.model), broad


def as_rare(evidence: Evidence) -> Picture:
    """Where a member of a small family differs from its population's mean, in units of the population's spread."""
    fisher, row, cluster = evidence.population.fisher, evidence.row, evidence.scores.cluster or 0
    mean = (fisher.weights @ fisher.means).astype(np.float32)
    variance = fisher.weights @ (fisher.variances + (fisher.means - mean) ** 2)
    weights = (row.ivar[0] / (1 + row.ivar[0] * variance)).astype(np.float32)
    # Objects differ alike in neighbouring pixels, so a window is no surer than one of its pixels.
    departure = _significances(MEDIUM, row.flux[0] - mean, weights) / np.sqrt(MEDIUM.width * sum(MEDIUM.squares))
    objects = noun(evidence.population.spectral_class, plural=True)
    caption = f"one of a rare family (cluster {cluster}, {fisher.weights[cluster]:.2%} of {objects})"
    return _of_row(evidence, mean, {MEDIUM: departure}, weights)._replace(caption=caption)


def as_transient(evidence: Evidence, redshift: float, example: Example) -> Picture:
    """The example is bent to the spectrum's colour. That colour is the model, and the example's features the light."""
    grid, flux, ivar = on_own_grid(evidence.spectrum, Grid(), redshift)
    pixels, root = np.arange(grid.size), np.sqrt(ivar / (1 + ivar * 0.01))
    shape = np.interp(grid.wavelength(pixels), example.wavelength, example.flux)
    curves = np.polynomial.legendre.legvander(np.linspace(-1, 1, grid.size), 4)
    basis = np.column_stack([curves, shape / running_mean(shape[None], FEATURELESS)[0].clip(1e-3 * shape.max()) - 1])
    basis[:, -1] *= running_mean(np.nan_to_num(flux, nan=1)[None], FEATURELESS)[0]
    whitened = basis * root[:, None]
    amounts = np.linalg.solve(whitened.T @ whitened + 1e-6 * np.eye(6), whitened.T @ (np.nan_to_num(flux) * root))
    model, light = (curves @ amounts[:-1]).astype(np.float32), (basis[:, -1] * max(amounts[-1], 0)).astype(np.float32)
    found = departures({BROAD: _significances(BROAD, flux - model, ivar)}, flux - model, ivar)
    return Picture(grid, redshift, flux, ivar, model, found, light)


def _significances(window: Window, residual: Floats, weights: Floats) -> Floats:
    score, information = evidence_under(
        window, binned(window, weights * np.nan_to_num(residual)), binned(window, weights)
    )
    return np.asarray(score / np.sqrt(information + 1))
