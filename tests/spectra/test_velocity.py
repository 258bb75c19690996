import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.simulate import simulate
from broker.spectra.velocity import _move_blueward


def test_an_error_in_the_redshift_is_reported_and_raises_no_alert(model):
    right, errors = list(simulate(300, seed=3, snr=40)), np.random.default_rng(0).uniform(-260, 260, 300)
    redshifts = (1 + np.array([each.redshift for each in right])) / (1 + errors / LIGHT_KM_S) - 1
    found = model.assess(each.model_copy(update={"redshift": z}) for each, z in zip(right, redshifts, strict=True))
    misses = abs(np.array([each.velocity_offset for each in found]) - errors)
    assert (np.quantile(misses, [0.5, 0.95]) < [10, 70]).all()
    assert np.mean([each.verdict == "novel" for each in found]) <= 0.04


@given(st.floats(-4.5, 4.5))
def test_a_line_keeps_its_height_and_a_gap_its_width(shift):
    pixels = np.arange(200)
    flux = np.exp(-0.5 * ((pixels - 60) / 2) ** 2).astype(np.float32)
    flux[120:125] = np.nan
    ivar = np.isfinite(flux).astype(np.float32)
    _move_blueward(flux, ivar, shift)
    assert flux[40:80] == pytest.approx(np.exp(-0.5 * ((pixels[40:80] + shift - 60) / 2) ** 2), abs=0.01)
    assert (np.isfinite(flux) == (ivar > 0)).all()
    assert (ivar[100:150] == 0).sum() == 5
