"""The detection figures, on real spectra. docs/method.md and docs/names.md have their present values.

The yardsticks run on seeds that no figure was developed or reported on. Each limit lies about three times the scatter
between seeds below the usual value, so it holds for any seed and still catches a method that has broken.
"""

import numpy as np
import pytest

from tests.rig import changes
from tests.rig.detection import alerted, cross_fitted, honesty, yardstick
from tests.rig.night import night_figures


def outside(figures, **limits):
    return {name: figures[name] for name, (low, high) in limits.items() if not low <= figures[name] <= high}


@pytest.mark.timeout(900)
def test_the_yardstick_of_galaxies(tmp_path):
    figures = {name.replace(".", "_"): value for name, value in yardstick(tmp_path, seed=11).items()}
    assert not outside(
        figures,
        mean_recall=(0.93, 1),
        worst_recall=(0.75, 1),
        recall_at_p_0_002=(0.68, 1),
        clean_below_p_0_002=(0, 0.015),
        clean_below_p_0_02=(0.004, 0.05),
        artefacts_alerted=(0, 0.06),
        worst_artefact=(0, 0.11),
        clean_set_aside=(0, 0.01),
        line_located=(0.93, 1),
    )


@pytest.mark.timeout(900)
def test_the_yardstick_of_a_night(tmp_path):
    assert not outside(
        night_figures(tmp_path, seed=11),
        least_judged=(0.94, 1),
        most_ordinary_alerts=(0, 0.06),
        slightly_off_alerts=(0, 0.06),
        odd_stars=(0.55, 1),
        odd_quasars=(0.62, 1),
        supernovae_10=(0.48, 1),
        supernovae_20=(0.72, 1),
        false_supernovae=(0, 0.007),
        supernova_types=(0.75, 1),
        others_alert=(0.87, 1),
        others_named=(0.93, 1),
        worst_named=(0.82, 1),
        redshifts_found=(0.96, 1),
    )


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
