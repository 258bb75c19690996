"""The detection figures, on real spectra. docs/results.md has their present values.

The yardsticks run on seeds that no figure was developed or reported on. Each limit lies about three times the scatter
between seeds below the usual value, so it holds for any seed and still catches a method that has broken.
"""

import numpy as np
import pytest

from tests.rig import changes
from tests.rig.detection import alerted, cross_fitted, honesty, yardstick
from tests.rig.night import night_figures, surveys_figures, transients_figures

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
SEED = 11


def outside(figures, **limits):
    print(*(f"{name}={value:.3f}" for name, value in figures.items()))
    return {name: figures[name] for name, (low, high) in limits.items() if not low <= figures[name] <= high}


def test_the_yardstick_of_galaxies(tmp_path):
    figures = {name.replace(".", "_"): value for name, value in yardstick(tmp_path, SEED).items()}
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


@pytest.mark.parametrize("soil", [0, 0.02])
def test_the_yardstick_of_a_night(tmp_path, soil):
    kinds = ("broad_lines", "coronal_lines", "double_peaks", "outflow", "lone_line", "lone_trough", "star_blend")
    assert not outside(
        night_figures(tmp_path, SEED, soil),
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
        **{f"{kind}_alerts": (0.7, 1) for kind in (*kinds, "second_galaxy", "wrong_redshift")},
    )


@pytest.mark.parametrize(("own_training", "recall"), [(False, 0.52), (True, 0.64)], ids=["starter", "trained"])
def test_the_yardstick_of_other_surveys(tmp_path, own_training, recall):
    assert not outside(
        surveys_figures(tmp_path, SEED, own_training),
        least_judged=(0.9, 1),
        ordinary_alerts=(0, 0.045),
        most_ordinary_alerts=(0, 0.2),  # LAMOST's stream is a dozen stars or so, and two may alert.
        false_supernovae=(0, 0.012),
        recall=(recall, 1),
    )


def test_the_yardstick_of_transients(tmp_path):
    assert not outside(
        transients_figures(tmp_path, SEED),
        placed_typed=(0.83, 1),
        bare_typed=(0.8, 1),
        misplaced_typed=(0.76, 1),
        hosted_typed=(0.62, 1),
        alert=(0.94, 1),
        misnamed=(0, 0.04),
        disruptions=(0.48, 1),
        redshifts=(0.95, 1),
        sure=(0.65, 1),
        sure_and_right=(0.94, 1),
        ordinary_judged=(0.9, 1),
        ordinary_alert=(0, 0.07),
        ordinary_transient=(0, 0.02),
        ordinary_redshifts=(0.81, 1),
    )


@pytest.fixture(scope="module")
def found():
    return cross_fitted()


def test_p_values_are_honest_at_any_depth_and_coverage(found):
    assert {name: share for name, share in honesty(found).items() if not 0.025 <= share <= 0.1} == {}


def test_each_other_kind_of_novelty_alerts(found):
    shares = {change.__name__: alerted(found[change.__name__]) for change in changes.NOVELTIES}
    assert not outside(shares, **dict.fromkeys(shares, (0.6, 1)))
    assert np.mean(list(shares.values())) >= 0.8


def test_each_untidy_fault_rarely_alerts(found):
    shares = {change.__name__: alerted(found[change.__name__]) for change in changes.FAULTS}
    # A dichroic's bump of over a quarter is left unmasked, because it could be a broad line.
    assert not outside(shares, **dict.fromkeys(shares, (0, 0.3)) | {"dichroic_dip": (0, 0.5)})
    assert np.mean(list(shares.values())) <= 0.15


def test_blank_sky_and_distance_are_no_novelty(found):
    assert alerted(found["sky"]) == 0
    assert alerted(found["distant"]) <= 0.04
