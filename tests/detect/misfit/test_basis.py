import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from broker.detect.misfit.basis import Basis, fit_row
from broker.detect.misfit.windows import Slack, by_fours, convolve, evidence_under, gaussian, significance

SEEDS = st.integers(0, 2**32 - 1)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@given(SEEDS, st.integers(1, 15), st.integers(20, 1200))
def test_the_fit_is_the_posterior_of_a_plain_float64_regression(seed, rank, size):
    rng = np.random.default_rng(seed)
    basis, values = Basis(normal(rng, size), normal(rng, rank, size)), normal(rng, size)
    weights = normal(rng, size).clip(0)
    fit, vectors = fit_row(basis, values, weights), basis.vectors.astype(float)
    covariance = np.linalg.inv(vectors * weights @ vectors.T + np.eye(rank))
    coefficients = covariance @ (vectors * weights) @ (values - basis.mean)
    np.testing.assert_allclose(fit.coefficients, coefficients, atol=1e-4)
    np.testing.assert_allclose(fit.root.T @ fit.root, covariance, atol=1e-5)
    np.testing.assert_allclose(fit.model, basis.mean + coefficients @ vectors, atol=1e-3)


@given(SEEDS, st.integers(1, 300))
def test_window_sums_are_numpys(seed, size):
    row, taps = normal(np.random.default_rng(seed), size), gaussian(1.8).taps
    reach = len(taps) // 2
    np.testing.assert_allclose(convolve(row, taps), np.convolve(row, taps)[reach:-reach], atol=1e-5)
    np.testing.assert_allclose(by_fours(row), np.add.reduceat(row, range(0, size, 4)), atol=1e-5)


def test_significance_is_standard_normal_under_uneven_noise_and_slack_lowers_it():
    rng, size = np.random.default_rng(0), 100_000
    weights = (100 * np.exp(normal(rng, size))).astype(np.float32)
    evidence = evidence_under(gaussian(1.5), np.sqrt(weights) * normal(rng, size), weights)
    none, some = np.zeros(size, np.float32), np.full(size, 0.01, np.float32)
    assert abs(significance(evidence, Slack(none, none), 1.0).std() - 1) < 0.02
    assert significance(evidence, Slack(none, some), 1.0).std() < 0.6
    assert significance(evidence, Slack(none, some), 0.0).std() > 0.98
