import ctypes.util
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.detect.fisher.scores import FisherModel, component_scores, fisher_vectors
from tests.parts import missing
from tests.rig.fisher import assert_matches_reference, reference_terms

ROWS = np.array([[0.5, -1], [1.5, 1], [2.2, 0.5]])
WORKED = FisherModel(
    np.array([0.8, 0.2]), np.array([[0.0, 0], [2, 1]]), np.array([[1, 4], [0.25, 1]]), *np.ones((2, 2))
)


def random_problem(seed, pixels, *, separation=1.0, offset=0.0, unit=1.0, dtype=np.float64):
    """A model and rows from it: whole, with a gap, with scattered holes, spiked, far from everything, and empty."""
    rng, K = np.random.default_rng(seed), 12
    means = offset + separation * (rng.normal(size=(K, 1)) + 0.3 * rng.normal(size=(K, pixels)))
    sigma = np.exp(min(separation, 1) * (rng.normal(size=(K, 1)) + 0.2 * rng.normal(size=(K, pixels))))
    k = rng.integers(K, size=30)
    X = rng.normal(means[k], sigma[k])
    X[:5, pixels // 3 : pixels // 2] = np.nan
    X[5:10][rng.random((5, pixels)) < 0.3] = np.nan
    X[10:13, rng.integers(pixels)] += 1e4
    X[13:17] += [[5], [30], [1e3], [1e12]]
    X[17] = np.nan
    moments = rng.uniform(1, 2, (2, K)) / unit
    return FisherModel(rng.dirichlet(np.ones(K)), means * unit, (sigma * unit) ** 2, *moments), (X * unit).astype(dtype)


def test_worked_example():
    posteriors = WORKED.posteriors(ROWS)
    S = component_scores(WORKED, ROWS, posteriors)
    scores = replace(WORKED, score_mean=S.mean(axis=0), score_std=S.std(axis=0)).score(ROWS)
    assert posteriors.gamma[posteriors.component == 0] == pytest.approx([0.998073265, 0.320821301, 0.095673423])
    assert scores.score == pytest.approx([0.184944706, 0.460063933, 1.467430313])
    assert scores.normalized == pytest.approx([17.211899657, -0.485814589, 2.196712488])
    assert list(scores.cluster) == [0, 1, 1]
    assert WORKED.score(ROWS, "mu").score == pytest.approx([0.164395294, 1.116171524, 0.841779643])


@given(
    seed=st.integers(0, 10_000),
    pixels=st.sampled_from([1, 2, 31, 32, 33, 512, 1100]),
    separation=st.sampled_from([0.003, 0.03, 0.3, 3.0]),
    offset=st.sampled_from([0.0, 1e5]),
    unit=st.sampled_from([1e-17, 1.0, 1e5]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_scores_match_the_reference(**problem):
    assert_matches_reference(*random_problem(**problem))


def test_narrow_components_far_from_the_centre_survive_float32():
    means = np.array([[0.0], [1e3], [1e3 + 2e-6]]) * np.ones(64)
    model = FisherModel(
        np.array([0.98, 0.01, 0.01]), means, np.array([[1], [1e-10], [1e-10]]) * np.ones(64), *np.ones((2, 3))
    )
    assert_matches_reference(model, np.random.default_rng(0).normal(1e3 + 1e-6, 1e-5, (50, 64)))


def test_rows_that_overflow_float32_are_still_scored():
    model, X = random_problem(0, 100)
    X[:, 3], X[::2, 40:80] = 1e30, -1e60
    assert np.isfinite(model.score(X)).all()
    assert model.score(X).log_probability == pytest.approx(reference_terms(model, X)[0])


@pytest.mark.parametrize("pixels", [1, 1100])
def test_a_row_scores_the_same_to_the_bit_in_any_batch(pixels):
    model, X = random_problem(1, pixels, separation=0.03, dtype=np.float32)
    alone = np.hstack([model.score(row[None].copy()) for row in X])
    np.testing.assert_array_equal(alone, model.score(X))
    np.testing.assert_array_equal(alone[:, ::-1], model.score(X[::-1].copy()))


def test_no_rows_give_no_scores():
    assert np.shape(WORKED.score(ROWS[:0])) == (5, 0)


def test_rows_of_another_length_are_refused():
    with pytest.raises(ValueError, match="rows of 2 pixels"):
        WORKED.score(np.zeros((1, 3)))


@pytest.mark.parametrize("mean", [(0, 0), (1, 0)])
def test_a_score_that_never_varied_stays_finite(mean):
    assert np.isfinite(replace(WORKED, score_mean=np.array(mean), score_std=np.zeros(2)).score(ROWS)).all()


@pytest.mark.parametrize("gradient", ["mu", "sigma"])
def test_missing_pixels_have_no_gradient(gradient):
    model, X = random_problem(2, 5)
    expected = reference_terms(model, X[:10], gradient)[2]
    np.testing.assert_allclose(fisher_vectors(model, X[:10], gradient), expected, atol=1e-4)


def test_fisher_vectors_match_vlfeat():
    vlfeat = ctypes.CDLL(ctypes.util.find_library("vl") or missing("VLFeat is missing: install libvlfeat-dev"))
    double, size = 2, ctypes.c_uint64
    for row in ROWS:
        expected = np.zeros((2, 2, 2))
        out, means, variances, weights, data = (
            ctypes.c_void_p(array.ctypes.data)
            for array in (expected, WORKED.means, WORKED.variances, WORKED.weights, row)
        )
        vlfeat.vl_fisher_encode(out, double, means, size(2), size(2), variances, weights, data, size(1), 0)
        found = [fisher_vectors(WORKED, row[None], gradient)[0] for gradient in ("mu", "sigma")]
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_scoring_loads_neither_scikit_learn_nor_scipy_stats():
    script = """
import sys, numpy as np
from broker.detect.fisher.scores import FisherModel
FisherModel(np.ones(1), np.ones((1, 2)), np.ones((1, 2)), np.ones(1), np.ones(1)).score(np.ones((1, 2)))
assert not {"sklearn", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
