import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.units import arcsec, deg
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.spectra.objects import Identity, Objects, identity_rows, object_labels
from broker.spectra.observation import Observation


def seen(spectrum_id, survey=None, object_id=None, ra=None, dec=None):
    return Observation(spectrum_id=spectrum_id, survey=survey, object_id=object_id, ra=ra, dec=dec)


def answers(first, second):
    """Whether they are one object, by the definition, in a stream and in bulk."""
    objects, labels = Objects(), object_labels(identity_rows([first, second]))
    streamed = objects.add(first)[0] == objects.add(second)[0]
    return {Identity.of(first).matches(Identity.of(second)), streamed, bool(labels[0] == labels[1])}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (seen("a", "SDSS", "42", 10, 10), seen("b", "sdss", "42", 50, 10), True),
        (seen("a", "SDSS", "42"), seen("b", "DESI", "42"), False),
        (seen("a", "SDSS", "42", 10, 10), seen("b", "SDSS", "43", 10, 10), False),
        (seen("a", "SDSS", "42", 10, 10), seen("b", "DESI", "43", 10, 10), True),
        (seen("a", "SDSS", "42", 10, 10), seen("b", "SDSS", None, 10, 10), True),
        (seen("a", "SDSS", "1237648720693755918", 10, 10), seen("b", "SDSS-V", "27021597765612345", 10, 10), True),
        (seen("a", "SDSS", "1237648720693755918", 10, 10), seen("b", "SDSS", "1237648720693755919", 10, 10), False),
        (seen("a", ra=0, dec=0), seen("b", ra=0, dec=0), False),
        (seen("a", ra=0, dec=5), seen("b", ra=359.9999, dec=5), True),
        (seen("a", ra=0, dec=90), seen("b", ra=180, dec=89.9999), True),
        (seen("a"), seen("a"), True),
        (seen("a"), seen("b"), False),
        (seen("42"), seen("b", None, "42"), False),
    ],
)
def test_identifiers_count_within_a_survey_and_positions_otherwise(first, second, same):
    assert answers(first, second) == answers(second, first) == {same}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(0, 360), st.floats(0.01, 90) | st.floats(-90, -0.01), st.floats(0, 360), st.sampled_from([1.49, 1.51]))
def test_the_radius_is_astropys_anywhere_on_the_sky(ra, dec, angle, separation):
    other = SkyCoord(ra * deg, dec * deg).directional_offset_by(angle * deg, separation * arcsec)
    assert answers(seen("a", ra=ra, dec=dec), seen("b", ra=other.ra.deg, dec=other.dec.deg)) == {separation < 1.5}


def test_no_cell_splits_a_close_pair_and_labels_ignore_order():
    rng = np.random.default_rng(0)
    here = SkyCoord(rng.uniform(0, 360, 3000) * deg, rng.uniform(-90, 90, 3000) * deg)
    near = here.directional_offset_by(rng.uniform(0, 360, 3000) * deg, 1.45 * arcsec)
    stream = [
        seen(f"{survey}{i}", survey, str(i), ra, dec)
        for survey, places in (("sdss", here), ("desi", near))
        for i, (ra, dec) in enumerate(zip(places.ra.deg, places.dec.deg, strict=True))
    ]
    objects, rows = Objects(), identity_rows(stream)
    assert [objects.add(each)[0] for each in stream] == [*range(3000)] * 2
    labels = object_labels(rows)
    assert len(set(labels)) == 3000
    assert (labels[:3000] == labels[3000:]).all()
    assert (object_labels(rows[::-1]) == labels[::-1]).all()
    assert len(object_labels(rows[:0])) == 0


def test_an_object_is_known_by_all_that_was_learnt_of_it():
    objects = Objects()
    number, _ = objects.add(seen("a", "SDSS", "1"))
    for each in seen("b", "SDSS", "1", 5, 5), seen("c", "DESI", "9", 5, 5), seen("d", "DESI", "9"):
        assert objects.add(each) == (number, False)
    assert objects.find(seen("e", "SDSS", "2", 5, 5)) is None


def test_the_object_seen_longest_ago_is_forgotten():
    objects, (a, b, c) = Objects(limit=2), (seen(str(ra), ra=ra, dec=1) for ra in (1, 2, 3))
    assert [objects.add(each)[1] for each in (a, b, a, c, a, b)] == [True, True, False, True, False, True]
    assert len(objects) == 2
    assert objects.find(seen("other", ra=3, dec=1)) is None
