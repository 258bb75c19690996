import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from broker.detect.misfit.split import BIN, Splitter
from broker.spectra.grid import Grid
from broker.spectra.lines import GALAXY_LINES


@given(st.floats(-1000, 1000))
def test_a_wild_guess_beyond_a_spectrums_end_stays_finite_and_leaves_the_rest_alone(guess):
    grid = Grid()
    splitter, contrast = Splitter.on(grid, GALAXY_LINES, np.ones(grid.size, "f4")), np.zeros(grid.size, "f4")
    shape = np.ones(-(-grid.size // BIN), "f4")
    usual = splitter.join(shape, contrast)
    shape[100:] = guess
    flux = splitter.join(shape, contrast)
    assert np.isfinite(flux).all()
    assert np.array_equal(flux[: 99 * BIN], usual[: 99 * BIN])
