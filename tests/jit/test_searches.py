import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from broker.jit.searches import median, place_of_strongest, places_of, strongest


def lower_median(values):
    present = np.sort(values[~np.isnan(values)])
    return present[(len(present) - 1) // 2] if len(present) else np.nan


@given(arrays(np.float32, st.integers(1, 200), elements=st.floats(width=32)))
def test_the_median_of_any_floats_is_numpys_lower_one(values):
    np.testing.assert_equal(median(values), lower_median(values))


@pytest.mark.parametrize("shape", ["standard_normal", "standard_cauchy", "lognormal", "poisson"])
@given(seed=st.integers(0, 999), size=st.integers(1, 5000), offset=st.sampled_from([0, -1, 1, 1e4]))
def test_the_median_of_long_rows_is_numpys_lower_one(shape, seed, size, offset):
    values = (offset + getattr(np.random.default_rng(seed), shape)(size=size)).astype(np.float32)
    assert median(values) == lower_median(values)


@given(arrays(np.float32, st.integers(1, 300), elements=st.floats(width=32, allow_nan=False)))
def test_the_strongest_is_the_last_of_the_greatest_magnitude(values):
    assert strongest(values) == abs(values).max()
    assert place_of_strongest(values) == np.flatnonzero(abs(values) == abs(values).max())[-1]


@given(arrays(bool, st.integers(0, 100)), st.integers(0, 9))
def test_places_are_numpys_from_any_start(flags, start):
    np.testing.assert_array_equal(places_of(flags[start:]), np.flatnonzero(flags[start:]))
