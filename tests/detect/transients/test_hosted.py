"""The search for supernovae in galaxies, with supernovae and simulated hosts that it never learnt from."""

import numpy as np
import pytest

from broker import planting
from broker.detect.misfit.split import Splitter
from broker.detect.phenomena.definitions import PROVIDED
from broker.detect.phenomena.hosts import Bins, Hosts
from broker.detect.transients.hosted import HostedSearch
from broker.spectra.grid import Grid
from broker.spectra.lines import GALAXY_LINES
from broker.spectra.preprocess import Preprocessing, preprocess
from broker.spectra.simulate import simulate

BROAD_LINES = next(each for each in PROVIDED if each.name == "broad_lines")
SUPERNOVAE = planting.held_out_supernovae()


class Population:
    def __init__(self, grid):
        self.grid, self._settings = grid, Preprocessing(grid=grid, min_coverage=0.2)
        batch, _ = preprocess(list(simulate(400, seed=1001)), self._settings)
        pixels = np.flatnonzero(batch.mask.any(axis=0))
        self._mean = np.float32(np.interp(range(grid.size), pixels, np.nanmean(batch.flux[:, pixels], axis=0)))
        bins = Bins.on(grid, GALAXY_LINES, Splitter.on(grid, GALAXY_LINES, self._mean).guide)
        batch.scale_to(self._mean)
        measured = np.stack([bins.measure(*row) for row in zip(batch.flux, batch.ivar, strict=True)], axis=1)
        self.search = HostedSearch(Hosts.learn(*measured), bins, grid)

    def rows(self, spectra):
        batch = preprocess(list(spectra), self._settings)[0].scale_to(self._mean)
        return batch.flux, batch.ivar

    def weigh(self, spectra):
        return [self.search.weigh(*row) for row in zip(*self.rows(spectra), strict=True)]


@pytest.fixture(scope="module", params=[(3700, 8000), (1400, 9800), (4000, 7000)], ids=str)
def population(request):
    return Population(Grid(first=request.param[0], last=request.param[1]))


@pytest.fixture(scope="module")
def galaxies():
    return list(simulate(len(SUPERNOVAE), seed=1002, snr=15))


def with_supernovae(galaxies, strength):
    return [planting.with_example(*pair, strength) for pair in zip(galaxies, SUPERNOVAE, strict=True)]


@pytest.mark.parametrize("strength", [0.3, 1.5])
def test_supernovae_are_found_and_typed(population, galaxies, strength):
    found = population.weigh(with_supernovae(galaxies, strength))
    right = [each.type == truth.type for each, truth in zip(found, SUPERNOVAE, strict=True) if each.probability > 0.5]
    assert len(right) >= 0.75 * len(found)
    assert np.mean(right) >= 0.85
    assert all(0 <= each.confidence <= each.probability <= 1 for each in found)


def test_ordinary_galaxies_have_low_odds(population):
    assert np.mean(population.search.log_odds(*population.rows(simulate(400, seed=1003))) > 0) <= 0.005


@pytest.mark.parametrize(
    "change",
    [
        planting.blue_flare,
        planting.bump,
        planting.trough,
        planting.unexplained_line,
        lambda galaxy, strength, rng: planting.plant(galaxy, BROAD_LINES, strength, rng),
        lambda galaxy, _, rng: planting.wrong_redshift(galaxy, rng),
    ],
    ids=["flare", "bump", "trough", "line", "broad_lines", "wrong_redshift"],
)
def test_other_novelties_are_no_supernovae(population, galaxies, change):
    rng = np.random.default_rng(0)
    found = population.weigh(change(each, 0.5, rng) for each in galaxies)
    assert np.mean([each.probability > 0.5 for each in found]) <= 0.05


@pytest.mark.parametrize("strength", [0.3, 1.5])
def test_the_fitted_light_is_the_planted_share(population, galaxies, strength):
    planted, shares = with_supernovae(galaxies, strength), []
    for galaxy, blend, flux, ivar in zip(galaxies, planted, *population.rows(planted), strict=True):
        seen = ivar > 0
        observed = population.grid.wavelength(np.flatnonzero(seen)) * (1 + galaxy.redshift)
        host, both = (np.interp(observed, each.wavelength, each.flux).sum() for each in (galaxy, blend))
        shares.append(population.search.weigh(flux, ivar).light[seen].sum() / flux[seen].sum() / (1 - host / both))
    assert np.median(shares) == pytest.approx(1, abs=0.2)


def test_a_row_has_the_same_odds_in_any_batch_and_when_it_is_weighed(population, galaxies):
    flux, ivar = population.rows(galaxies + with_supernovae(galaxies, 0.1))
    odds = population.search.log_odds(flux, ivar)
    assert odds.tolist() == [population.search.log_odds(flux[[n]], ivar[[n]])[0] for n in range(len(flux))]
    likely = np.flatnonzero(odds > 0)
    assert len(likely) > 10
    chances = [population.search.weigh(flux[n], ivar[n]).probability for n in likely]
    assert chances == pytest.approx(1 / (1 + np.exp(-odds[likely])), abs=1e-5)


@pytest.mark.parametrize(("level", "precision"), [(np.nan, 0), (0, 100), (-1, 100), (1e4, 1e8), (1, 1e-12)])
def test_rows_that_are_no_galaxies_give_finite_results(population, level, precision):
    flux, ivar = (np.full((1, population.grid.size), each, np.float32) for each in (level, precision))
    found = population.search.weigh(flux[0], ivar[0])
    assert np.isfinite([*population.search.log_odds(flux, ivar), found.significance, *found.light]).all()
    assert found.probability < 0.5
