import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.utils.estimator_checks import check_estimator

from broker import EmergingDetector
from broker.compare.toys import TOYS, point_biserial
from broker.detect.groups.excess import excess_p


def test_follows_scikit_learns_conventions():
    check_estimator(EmergingDetector(), on_skip=None)  # It takes no array API input.


@pytest.mark.parametrize("toy", TOYS, ids=lambda toy: toy.name)
def test_finds_the_papers_novelties_in_a_fresh_draw(toy):
    (clean, novel), (window, truth) = toy.draw(0), toy.draw(1)
    scores = EmergingDetector().fit(clean[~novel]).anomaly_score(window)
    assert point_biserial(scores, truth) >= 0.95
    assert len(np.unique(scores[~truth])) > 1000


def test_a_group_that_the_reference_has_too_is_ordinary():
    (reference, _), (window, _) = TOYS[0].draw(0), TOYS[0].draw(1)
    assert EmergingDetector().fit(reference).anomaly_score(window).max() < 0.95


@pytest.mark.parametrize("dimensions", [1, 8, 60])
@pytest.mark.parametrize("rounded", [False, True])
def test_p_values_hold_for_ordinary_rows_even_if_they_tie(dimensions, rounded):
    rows = 1e6 + np.random.default_rng(dimensions).standard_normal((3000, dimensions))
    rows = rows.round() if rounded else rows
    p = EmergingDetector().fit(rows[:2000]).p_values(rows[2000:])
    assert np.mean(p < 0.001) < 0.01


def test_finds_a_group_in_many_dimensions():
    rng = np.random.default_rng(0)
    window = rng.standard_normal((1000, 50))
    window[:30] = window[0] + 0.2 * rng.standard_normal((30, 50))
    scores = EmergingDetector().fit(rng.standard_normal((2000, 50))).anomaly_score(window)
    assert scores[:30].min() > 0.99 > scores[30:].max()


def test_the_score_has_no_jumps():
    rng = np.random.default_rng(0)
    detector, others = EmergingDetector().fit(rng.standard_normal((200, 1))), rng.normal(1, 0.3, (60, 1))

    def largest_step(steps):
        path = [detector.anomaly_score(np.vstack([[x], others]))[0] for x in np.linspace(0.4, 0.7, steps)]
        return abs(np.diff(np.log(path))).max()

    assert 0 < largest_step(400) < largest_step(25) / 3


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 3), st.integers(0, 99))
def test_any_sizes_give_scores_between_zero_and_one(references, rows, columns, seed):
    rng = np.random.default_rng(seed)
    reference, window = rng.integers(3, size=(references, columns)), rng.integers(3, size=(rows, columns))
    scores = EmergingDetector().fit(reference).anomaly_score(window)
    assert scores.shape == (rows,)
    assert ((scores > 0) & (scores <= 1)).all()


@given(st.integers(1, 60), st.integers(0, 30), st.floats(0.01, 20))
def test_the_excess_is_the_binomial_tail(count, reference_count, odds):
    tail = binom.sf(count - 1, count + reference_count, odds / (1 + odds))
    assert excess_p(count, reference_count, odds) == pytest.approx(tail)
