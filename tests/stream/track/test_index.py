"""Finding an object's epochs."""

import sqlite3
from contextlib import closing

import pytest

from broker.detect.changes.history import Judge
from broker.stream.track.index import Index
from broker.stream.track.tracker import track_epoch
from broker.support.errors import BrokerError
from tests.rig.epochs import epoch, visits

(VISIT,) = visits(1)
ARCSEC = 1 / 3600


@pytest.fixture
def outcomes(tmp_path):
    with closing(Index(tmp_path / "index")) as index:
        yield lambda *spectra: [track_epoch(epoch(each), index, Judge(0.01)).outcome for each in spectra]


@pytest.mark.parametrize(
    ("earlier", "later", "outcome"),
    [
        ({"ra": None}, {"ra": None}, "compared"),
        ({}, {"object_id": "a neighbour"}, "first"),
        ({}, {"survey": "DESI", "spectral_class": "QSO", "object_id": "other"}, "compared"),
        ({"dec": 5}, {"survey": "DESI", "dec": 5 + 1.6 * ARCSEC}, "first"),
        ({"ra": 360 - 0.7 * ARCSEC, "dec": 1}, {"survey": "DESI", "ra": 0.7 * ARCSEC, "dec": 1}, "compared"),
        ({"ra": 10, "dec": 90 - 0.7 * ARCSEC}, {"survey": "DESI", "ra": 190, "dec": 90 - 0.7 * ARCSEC}, "compared"),
        ({"purpose": "test"}, {}, "first"),
        ({}, {"purpose": "injected"}, "compared"),
    ],
)
def test_what_counts_as_an_earlier_epoch(outcomes, earlier, later, outcome):
    assert outcomes(VISIT(1, **earlier), VISIT(2, **later)) == ["first", outcome]


def test_a_file_in_use_or_of_another_kind_is_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("precious " * 100)
    with closing(sqlite3.connect(tmp_path / "marks")) as other:
        other.execute("CREATE TABLE marks (name)")
    with closing(Index(tmp_path / "busy")):
        for name, cause in {"text": "delete it", "marks": "some other database", "busy": "another track"}.items():
            with pytest.raises(BrokerError, match=cause):
                Index(tmp_path / name)
    assert (tmp_path / "text").read_text() == "precious " * 100
