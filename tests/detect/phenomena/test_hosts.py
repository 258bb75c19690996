"""The closer model of hosts, against the dense algebra that it stands for."""

import numpy as np
import pytest

from broker.detect.misfit.split import SHAPE_KNEE, Broad
from broker.detect.phenomena.hosts import Bins, Hosts
from broker.detect.phenomena.library import shipped_library
from broker.spectra.grid import Grid
from broker.spectra.lines import GALAXY_LINES

BINS, NOISE = 60, 0.01


def drawn(rng, vectors, count):
    """Rows of a known model, of which each lacks its last few bins."""
    values = 2 + rng.normal(size=(count, len(vectors))) @ vectors + rng.normal(0, NOISE, (count, BINS))
    seen = np.arange(BINS) < rng.integers(BINS - 10, BINS + 20, (count, 1))
    return np.float32(values * seen), np.float32(seen / NOISE**2)


@pytest.fixture(params=range(3))
def case(request):
    rng = np.random.default_rng(request.param)
    vectors = rng.normal(0, 0.03, (3, BINS))
    return Hosts.learn(*drawn(rng, vectors, 600)), drawn(rng, vectors, 200), rng.random((4, BINS), np.float32)


def test_unseen_rows_are_fitted_down_to_their_noise(case):
    hosts, rows, _ = case
    fits = [hosts.fit(Broad(*row)) for row in zip(*rows, strict=True)]
    assert 0.6 < np.mean([fit.chi2 / fit.bins for fit in fits]) < 1.3


def test_scores_are_those_of_the_full_covariance(case):
    hosts, (values, precision), lights = case
    row = Broad(values[(whole := precision.all(axis=1).argmax())], precision[whole])
    inverse = np.linalg.inv(np.float64(hosts.vectors).T @ hosts.vectors + np.diag(hosts.scatter + 1 / row.precision))
    fit, residual = hosts.fit(row), row.values - hosts.mean
    shapes = lights / SHAPE_KNEE / np.cosh(row.values - (hosts.scatter + 1 / row.precision) * (inverse @ residual))
    information = np.vecdot(shapes @ inverse, shapes)
    assert fit.chi2 == pytest.approx(residual @ inverse @ residual, rel=0.01)
    assert np.vecdot(fit.pulled(lights), lights) == pytest.approx(information, rel=0.02)
    assert (lights @ fit.weighted - shapes @ inverse @ residual) / information**0.5 == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("grid", [Grid(), Grid(first=1200, last=3000), Grid(first=4900, last=6570)])
def test_bins_cover_any_grid_and_keep_the_level_across_gaps(grid):
    guide = np.linspace(0.5, 1.5, grid.size, dtype=np.float32)
    bins, seen = Bins.on(grid, GALAXY_LINES, guide), np.random.default_rng(0).random(grid.size) < 0.9
    assert bins.widths.min() >= 1
    assert bins.widths.sum() == grid.size
    seen[: bins.starts[1]] = False
    values, precision = bins.measure(np.where(seen, 2 * guide, np.nan), np.float32(100 * seen))
    assert precision[0] == 0 < np.median(precision)
    assert (np.sinh(values) * SHAPE_KNEE)[precision > 0] == pytest.approx(2 * bins.levels[precision > 0], rel=1e-3)


def test_hydrogen_lies_at_rest_in_every_older_type_ii():
    for each in shipped_library()["supernovae"]:
        if each.type == "II" and each.phase > 90 and each.source != "sn1993j":  # which lost its hydrogen
            assert each.wavelength[each.flux.argmax()] == pytest.approx(6565, abs=40)
