import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from broker.detect.basis import Basis
from broker.detect.windows import Slack, Window, by_fours, convolve, gaussian

SEEDS = st.integers(0, 2**32 - 1)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@given(SEEDS, st.integers(1, 15), st.integers(20, 1200))
def test_the_fit_is_the_posterior_of_a_plain_float64_regression(seed, rank, size):
    rng = np.random.default_rng(seed)
    basis, values = Basis(normal(rng, size), normal(rng, rank, size)), normal(rng, 3, size)
    weights = normal(rng, 3, size).clip(0)
    fit, vectors = basis.fit(values, weights), basis.vectors.astype(float)
    for n in range(3):
        covariance = np.linalg.inv(vectors * weights[n] @ vectors.T + np.eye(rank))
        coefficients = covariance @ (vectors * weights[n]) @ (values[n] - basis.mean)
        np.testing.assert_allclose(fit.coefficients[n], coefficients, atol=1e-4)
        np.testing.assert_allclose(fit.root[n].T @ fit.root[n], covariance, atol=1e-5)
        np.testing.assert_allclose(fit.model[n], basis.mean + coefficients @ vectors, atol=1e-3)


@given(SEEDS, st.integers(9, 300))
def test_window_sums_are_numpys(seed, size):
    rows, taps = normal(np.random.default_rng(seed), 2, size), gaussian(1.8)
    np.testing.assert_allclose(convolve(rows, taps), [np.convolve(row, taps, "same") for row in rows], atol=1e-5)
    np.testing.assert_allclose(by_fours(rows), np.add.reduceat(rows, range(0, size, 4), axis=1), atol=1e-5)


def test_significance_is_standard_normal_under_uneven_noise_and_slack_lowers_it():
    rng = np.random.default_rng(0)
    weights = (100 * np.exp(normal(rng, 50, 2000))).astype(np.float32)
    evidence = Window(1, gaussian(1.5)).evidence(np.sqrt(weights) * normal(rng, 50, 2000), weights)
    none, some, emission = np.zeros(2000, np.float32), np.full(2000, 0.01, np.float32), np.ones(50, np.float32)
    assert abs(Slack(none, none).significance(evidence, emission).std() - 1) < 0.02
    assert Slack(none, some).significance(evidence, emission).std() < 0.6
    assert Slack(none, some).significance(evidence, 0 * emission).std() > 0.98
