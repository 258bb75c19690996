import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import SHIPPED, library_arrays, library_from, shipped_library
from broker.detect.phenomena.patterns import Pattern, fit
from broker.spectra.grid import Grid

GRID = Grid()
PIXELS = np.arange(GRID.size)
PATTERN = Pattern.of(
    Phenomenon(
        name="x",
        lines=[("a", 4500, 1), ("b", 6000, 0.7), ("c", 6008, 0.6), ("off", 9000, 1)],
        velocities_km_s=(-900, 900),
        widths_km_s=(80, 900),
    ),
    GRID,
)


def drawn(amplitudes, shift, width):
    return (amplitudes @ np.exp(-0.5 * ((PIXELS - PATTERN.centres[:, None] - shift) / width) ** 2)).astype(np.float32)


@given(st.floats(-10, 10), st.floats(1.3, 12), st.floats(-1, 1), st.lists(st.floats(0.5, 2), min_size=3, max_size=3))
def test_a_fit_finds_the_shift_the_width_and_the_light(shift, width, error, amplitudes):
    light = drawn(np.array([*amplitudes, 0]), shift, width)
    found = fit(PATTERN, light, np.full(GRID.size, 100, np.float32), 0.0, shift + error)
    assert found.shift == pytest.approx(shift, abs=0.35 * width)  # a wide doublet can trade shift for heights
    assert found.width == pytest.approx(width, rel=0.45)
    assert np.sum((found.light - light) ** 2) < 0.05 * np.sum(light**2)


def test_lines_of_the_wrong_sign_are_not_fitted():
    found = fit(PATTERN, -drawn(np.ones(4), 0, 2), np.full(GRID.size, 100, np.float32), 0.0, 0.0)
    assert not found.light.any()


def test_the_library_is_small_and_survives_storing():
    assert SHIPPED.stat().st_size < 1_000_000
    library = shipped_library()
    again = library_from(library_arrays(library))
    assert {example.type for example in again["supernovae"]} == {"Ia", "Ibc", "II", "SLSN"}
    assert [each.flux.tobytes() for name in again for each in again[name]] == [
        each.flux.tobytes() for name in library for each in library[name]
    ]
