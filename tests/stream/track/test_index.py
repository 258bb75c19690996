"""Finding an object's epochs."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from broker.detect.changes.history import Judge
from broker.spectra.objects import Identity
from broker.stream.track import tracker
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


@pytest.mark.parametrize(
    "crowd",
    [
        lambda n: VISIT(n, purpose="test"),
        lambda n: VISIT(n, object_id=f"neighbour {n}"),
        lambda n: VISIT(n, survey="DESI", dec=VISIT(1).dec + 1.6 * ARCSEC),
    ],
    ids=["tests", "other objects", "just too far"],
)
def test_no_crowd_pushes_a_history_out(outcomes, crowd, monkeypatch):
    monkeypatch.setattr(tracker, "MOST_EPOCHS", 3)
    outcomes(VISIT(1), *map(crowd, range(2, 62)))
    assert outcomes(VISIT(100)) == ["compared"]


def test_a_long_history_that_is_sent_again_is_all_repeats(outcomes, monkeypatch):
    history = [VISIT(day) for day in range(60)]
    outcomes(*history)
    assert set(outcomes(*(each.model_copy(update={"spectrum_id": f"redone {id(each)}"}) for each in history))) == {
        "repeat"
    }
    monkeypatch.setattr(tracker, "MOST_EPOCHS", 3)
    assert set(outcomes(*history)) == {"repeat"}


def test_an_index_of_the_last_release_opens_whole(tmp_path):
    """Release 0.2.0 wrote the sample, with the visits of days 1 and 2. It is never made again."""
    path = tmp_path / "index"
    path.write_bytes(gzip.decompress(Path(__file__).with_name("format1.sqlite.gz").read_bytes()))
    for _ in "migrated", "opened again":
        with closing(Index(path)) as index:
            assert index.places() == {"its-topic": {0: 2}}
            for by in {"ra": None}, {"survey": "DESI"}:
                found = index.epochs_of(Identity.of(VISIT(3, **by)))
                assert [each.header.exposure_id for each in found] == ["day2", "day1"]


def test_a_file_in_use_or_of_another_kind_is_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("precious " * 100)
    with closing(sqlite3.connect(tmp_path / "marks")) as other:
        other.execute("CREATE TABLE marks (name)")
    with closing(Index(tmp_path / "busy")):
        for name, cause in {"text": "delete it", "marks": "some other database", "busy": "another track"}.items():
            with pytest.raises(BrokerError, match=cause):
                Index(tmp_path / name)
    assert (tmp_path / "text").read_text() == "precious " * 100
