"""The detection figures, on real galaxies. docs/method.md has their present values."""

import numpy as np
import pytest

from tests.rig import changes
from tests.rig.detection import alerted, cross_fitted, honesty, yardstick


@pytest.mark.timeout(900)
def test_the_yardstick(tmp_path):
    runs = [yardstick(tmp_path / str(seed), seed) for seed in range(3)]
    figures = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
    assert figures["mean_recall"] >= 0.95
    assert figures["worst_recall"] >= 0.85
    assert figures["recall_at_p_0.002"] >= 0.65
    assert figures["clean_below_p_0.002"] <= 0.005
    assert figures["artefacts_alerted"] <= 0.05
    assert figures["worst_artefact"] <= 0.10
    assert figures["clean_set_aside"] <= 0.02
    assert 0.01 <= figures["clean_below_p_0.02"] <= 0.035
    assert figures["line_located"] >= 0.9


@pytest.fixture(scope="module")
def found():
    return cross_fitted()


def test_p_values_are_honest_at_any_depth_and_coverage(found):
    assert {name: share for name, share in honesty(found).items() if not 0.025 <= share <= 0.1} == {}


def test_other_kinds_of_novelty_alert(found):
    assert np.mean([alerted(found[change.__name__]) for change in changes.NOVELTIES]) >= 0.8


def test_untidy_faults_rarely_alert(found):
    assert np.mean([alerted(found[change.__name__]) for change in changes.FAULTS]) <= 0.2


def test_blank_sky_and_distance_are_no_novelty(found):
    assert alerted(found["sky"]) == 0
    assert alerted(found["distant"]) <= 0.04
