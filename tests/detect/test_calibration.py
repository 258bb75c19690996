import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.detect.calibration import Combiner, Tail, combined


@given(st.integers(0, 2**32 - 1), st.integers(10, 3000))
def test_p_falls_strictly_with_the_score_however_far_it_lies_from_the_calibration(seed, size):
    tail = Tail.fit(np.random.default_rng(seed).gumbel(size=size))
    p = combined(tail.log_p(np.concatenate([np.linspace(-30, 30, 500), np.geomspace(31, 1e6, 50)])), 0.95)
    assert (np.diff(p) < 0).all()
    assert 0 < p[-1] < p[0] < 1


def test_equal_scores_give_a_usable_tail():
    assert combined(Tail.fit(np.ones(50)).log_p(np.array([1.0])), 1)[0] > 0.05


@pytest.mark.parametrize("p_value", [0.3, 0.05, 0.01, 0.002])
def test_fresh_scores_fall_below_p_about_that_often(p_value):
    rng = np.random.default_rng(0)
    shares = [
        np.mean(np.exp(Tail.fit(rng.gumbel(size=2000)).log_p(rng.gumbel(size=20_000))) <= p_value) for _ in range(9)
    ]
    assert np.mean(shares) == pytest.approx(p_value, rel=0.25)


def test_withholding_the_alerts_does_not_lower_the_threshold():
    scores = np.sort(np.random.default_rng(0).gumbel(size=20_000))
    threshold = scores[-200:-199]
    assert np.exp(Tail.fit(scores[:-200], withheld=0.01).log_p(threshold)) == pytest.approx(0.01, rel=0.15)
    assert np.exp(Tail.fit(scores[:-200]).log_p(threshold)) < 0.002


def test_two_tests_together_are_uniform_and_spend_their_shares():
    first, second = np.log(np.random.default_rng(0).random((2, 400_000)))
    small, large = combined(first, 0.2), combined(second, 0.8)
    assert np.mean(np.minimum(small, large) <= 0.01) == pytest.approx(0.01, rel=0.05)
    assert np.mean(small <= 0.01) == pytest.approx(0.002, rel=0.1)
    assert (combined(first, 0) == 1).all()


def test_the_combiner_removes_a_trend_with_the_conditions_only_where_it_may():
    rng = np.random.default_rng(0)
    conditions = rng.random((6000, 2))
    statistics = (3 + conditions[:, 1:] + 0.2 * rng.gumbel(size=(6000, 2))) ** 2
    combiner = Combiner.fit(statistics, conditions, np.array([[True, True], [True, False]]), np.ones(2))
    excused, unexcused = (combiner.surprise(statistics, conditions) > 0).T
    high = conditions[:, 1] > 0.5
    assert excused[high].mean() == pytest.approx(excused[~high].mean(), abs=0.015)
    assert unexcused[high].mean() > 4 * unexcused[~high].mean()
