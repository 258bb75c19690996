"""Real quasars with a line where none belongs, or with their lines mistaken."""

import numpy as np
import pytest

from broker import read_spectra
from broker.model.training.trainer import train
from tests.parts import shared
from tests.rig.changes import level, line, noise, plus


@pytest.fixture(scope="module")
def real():
    """A model of two thirds of the quasars, and those of the rest near z = 2 that it finds ordinary."""
    quasars = list(read_spectra(shared("data/quasars/spectra")))
    model = train(each for n, each in enumerate(quasars) if n % 3)
    unseen = [each for each in quasars[::3] if 1.8 < each.redshift < 2.6]
    return model, [each for each, found in zip(unseen, model.assess(unseen), strict=True) if found.verdict == "normal"]


def with_new_line(s, observed):
    return plus(s, max(0.7 * level(s), 2 * noise(s)) * line(s.wavelength, observed, 1800))


def test_a_new_broad_line_is_not_taken_for_lyman_alpha_at_a_higher_redshift(real):
    model, quasars = real
    found = model.assess(with_new_line(s, 2100 * (1 + s.redshift)) for s in quasars)
    assert np.mean([each.looks_like == "unexplained" for each in found]) >= 0.8
    assert np.mean([each.looks_like == "wrong_redshift" for each in found]) <= 0.05


def test_mistaken_lines_get_the_right_redshift(real):
    model, quasars = real
    found = model.assess(s.model_copy(update={"redshift": (1 + s.redshift) * 1549 / 1909 - 1}) for s in quasars)
    redshifts = [each.match.redshift if each.looks_like == "wrong_redshift" else np.nan for each in found]
    assert np.mean(np.isclose(redshifts, [s.redshift for s in quasars], atol=0.05)) >= 0.7


def test_a_broad_line_where_the_arms_join_is_seldom_levelled(real):
    model, quasars = real
    found = model.assess(with_new_line(s, observed) for s in quasars for observed in (5700, 5900, 6100, 6300))
    assert np.mean(["arm_step" in each.flags for each in found]) <= 0.12
