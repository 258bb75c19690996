import tracemalloc
from dataclasses import astuple, dataclass

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.mixture import GaussianMixture

from broker.detect.fisher.blocks import as_blocks, lowest_rows, sample_rows
from broker.detect.fisher.em import MIN_MEMBERS, Safeguards, default_components, em_step, fit_fisher
from broker.detect.fisher.merging import merged
from broker.detect.fisher.mixture import Mixture
from broker.support.errors import BrokerError
from tests.rig.fisher import assert_matches_reference, reference_terms


@dataclass
class MadeOnDemand:
    seed: int
    centre: float

    def __len__(self):
        return 1000

    def __getitem__(self, rows):
        return np.random.default_rng(self.seed).normal(self.centre, 1, (len(self), 40))[rows]


def sorted_blocks(count):
    """The first half lie about 0 and the second about 10."""
    return [MadeOnDemand(index, 10 * (index >= count // 2)) for index in range(count)]


def families(rows=600, pixels=70):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, pixels)) + 3 * rng.integers(3, size=(rows, 1))


def assert_sound(model, X):
    assert (model.variances > 0).all()
    assert model.weights.sum() == pytest.approx(1)
    assert all(np.isfinite(array).all() for array in (*astuple(model), *model.score(X)))


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("pixels", [1, 2, 70])
def test_steps_match_scikit_learn_from_the_same_start(pixels):
    X = families(pixels=pixels)
    mixture = Mixture(np.full(4, 0.25), np.outer([-1, 2, 4, 5], np.ones(pixels)), np.full((4, pixels), 9.0))
    start = {"weights_init": mixture.weights, "means_init": mixture.means, "precisions_init": 1 / mixture.variances}
    peer = GaussianMixture(4, covariance_type="diag", reg_covar=0, tol=0, max_iter=10, **start).fit(X)
    for _ in range(10):
        mixture, likelihood = em_step(mixture, np.split(X, 20), Safeguards(X.mean(axis=0), X.var(axis=0), 0, 1))
    for ours, theirs in zip(astuple(mixture), (peer.weights_, peer.means_, peer.covariances_), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert likelihood == pytest.approx(peer.lower_bound_)


@pytest.mark.parametrize("gradient", ["mu", "sigma"])
def test_moments_are_over_all_rows_with_zeros_included(gradient):
    X = families()
    model = fit_fisher(np.split(X, 6), 5, 0, gradient=gradient)
    S = reference_terms(model, X, gradient)[3]
    np.testing.assert_allclose([model.score_mean, model.score_std], [S.mean(axis=0), S.std(axis=0)], rtol=1e-6)


def test_missing_pixels_do_not_bias_the_fit():
    X = np.random.default_rng(0).normal(5, 2, (4000, 6))
    X[:3000, 4:] = np.nan
    model = fit_fisher([X], 1, 0)
    np.testing.assert_allclose([model.means[0], model.variances[0]], [np.nanmean(X, axis=0), np.nanvar(X, axis=0)])


def test_float32_with_a_large_mean_and_constant_unseen_and_rare_pixels():
    X = (1e6 + families()).astype(np.float32)
    X[:, 0], X[:, 1], X[2:, 2], X[5] = 7, np.nan, np.nan, np.nan
    model = fit_fisher([X], 6, 0)
    assert_sound(model, X)
    assert_matches_reference(model, X[:50])
    assert np.median(model.variances[:, 3:]) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize(("distinct", "copies"), [(1, 200), (3, 200), (3, 5000)])
def test_duplicate_rows_give_a_smaller_model(distinct, copies):
    X = np.tile(families(distinct), (copies, 1))
    model = fit_fisher([X], 20, 0)
    assert len(model.weights) == distinct
    assert_sound(model, families())


@pytest.mark.parametrize("rows", [1, 9, 45, 600])
def test_no_component_rests_on_too_few_rows(rows):
    X = families(rows)
    X[::50] *= 1000
    model = fit_fisher([X], 100, 0)
    assert (model.weights * rows).min() >= min(MIN_MEMBERS, rows) - 1e-6
    assert_sound(model, X)


def test_starved_components_are_replaced():
    X = families(3000) * np.random.default_rng(0).lognormal(size=(3000, 1))
    assert len(fit_fisher(as_blocks(X), 60, 0).weights) == 60


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_family_too_rare_for_the_sample_earns_a_component_among_rows_with_gaps(unit):
    rng = np.random.default_rng(0)
    X = families(60_000, 40)
    X[:20_000, 20:] = np.nan
    X[-15:] = rng.normal(rng.choice([-20, 20], 40), 0.1, (15, 40))
    model = fit_fisher(as_blocks(X * unit), 8, 0)
    (cluster,) = set(model.score(X[-15:] * unit).cluster)
    assert model.weights[cluster] * len(X) == pytest.approx(15, abs=1)
    assert len(model.weights) <= 8


def test_merging_joins_the_most_alike_and_keeps_the_moments():
    rng = np.random.default_rng(0)
    means = np.repeat([0, 30, 60], 4)[:, None] + rng.normal(size=(12, 5))
    mixture = Mixture(rng.dirichlet(np.full(12, 9)), means, rng.uniform(1, 2, (12, 5)))
    smaller = merged(mixture, 3)
    np.testing.assert_allclose(smaller.weights, mixture.weights.reshape(3, 4).sum(axis=1))
    ours, given = ([m.weights @ m.means, m.weights @ (m.variances + m.means**2)] for m in (smaller, mixture))
    np.testing.assert_allclose(ours, given)


def test_the_lowest_rows_are_found_in_any_block():
    X = np.random.default_rng(0).permutation(1000)[:, None].astype(float)
    lowest = lowest_rows(np.split(X, 50), 30, lambda blocks: np.concatenate(list(blocks))[:, 0])
    assert sorted(lowest[:, 0]) == list(range(30))


def test_no_rows_are_refused():
    with pytest.raises(BrokerError, match="no rows"):
        fit_fisher([np.empty((0, 3))], 2, 0)


def test_the_fit_does_not_depend_on_the_unit():
    X = families()
    plain, tiny = fit_fisher([X], 3, 0), fit_fisher([X * 1e-17], 3, 0)
    np.testing.assert_allclose(tiny.variances * 1e34, plain.variances, rtol=1e-4)


def test_the_sample_is_fair_to_unequal_blocks():
    blocks = [np.zeros((9000, 1)), np.empty((0, 1)), np.ones((1000, 1))]
    sample, total = sample_rows(blocks, 2000, np.random.default_rng(0))
    assert (len(sample), total) == (2000, 10_000)
    assert sample.mean() == pytest.approx(0.1, abs=0.02)


def test_sorted_blocks_give_the_same_model_on_any_back_end():
    model = fit_fisher(sorted_blocks(20), 4, 0)
    assert model.weights[model.means[:, 0] > 5].sum() == pytest.approx(0.5)
    cluster = LocalCluster(host="127.0.0.1", n_workers=2, processes=False, protocol="tcp", dashboard_address=None)
    with cluster, Client(cluster):
        for backend in ("sequential", "dask"):
            with parallel_config(backend=backend):
                np.testing.assert_equal(astuple(fit_fisher(sorted_blocks(20), 4, 0)), astuple(model))


def test_memory_does_not_grow_with_the_blocks():
    def peak(size):
        tracemalloc.start()
        with parallel_config(backend="sequential"):
            fit_fisher(sorted_blocks(size), 2, 0)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # compiles
    assert peak(200) < 1.3 * peak(20)


def test_default_components_suit_the_size():
    assert [default_components(rows) for rows in (1, 1600, 150_000, 10**7)] == [1, 20, 193, 200]
