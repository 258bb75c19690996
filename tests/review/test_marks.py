import csv
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from broker import BrokerError
from broker.review.marks import MarkFile, label_of, not_ordinary
from tests.parts import run
from tests.rig.alerts import alert, group_alert, preview, score


@pytest.fixture
def file(tmp_path):
    return MarkFile(tmp_path / "marks.sqlite")


def mark(file, record, label, note=""):
    return file.add(record, preview(), label, note, "ada")


def test_a_mark_belongs_to_the_object_in_any_survey(file):
    assert len(file.read()) == 0
    assert not file.path.exists()
    mark(file, alert("a", survey="SDSS", object_id="42", ra=359.9999, dec=1), "interesting")
    others = [
        score("again", survey="SDSS", object_id="42", model_version="v2"),
        score("same place", survey="DESI", object_id="7", ra=0.0001, dec=1),
        score("same number", survey="DESI", object_id="42", ra=20, dec=1),
    ]
    assert [label_of(file.read().of(other)) for other in others] == ["interesting", "interesting", "unmarked"]


def test_a_groups_mark_is_not_its_typical_members(file):
    mark(file, group := group_alert("emerging", [alert("typical")]), "dull")
    assert (file.read().of(group).label, file.read().of(alert("typical"))) == ("dull", None)


def test_writers_at_once_lose_nothing(file):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: mark(MarkFile(file.path), alert(f"s{n}"), "dull"), range(20)))
    assert len(file.read()) == 20


def test_training_leaves_out_the_interesting_and_the_artefacts(file):
    with pytest.raises(BrokerError, match="no marks"):
        not_ordinary(file.path)
    for label in ("interesting", "dull", "artefact"):
        mark(file, alert(label), label)
    mark(file, group_alert("emerging", [alert("member"), alert("dull")]), "interesting")
    mark(file, alert("taken off"), "interesting")
    mark(file, alert("taken off"), None)
    names = ["interesting", "dull", "artefact", "member", "taken off", "unmarked"]
    left_out = pickle.loads(pickle.dumps(not_ordinary(file.path)))
    assert [name for name in names if left_out(score(name))] == ["interesting", "artefact", "member"]


def test_the_commands_export_from_the_marks_alone(file, tmp_path):
    mark(file, alert("wanted"), "interesting", "observe tonight")
    mark(file, score("plain"), "dull")
    rows = csv.DictReader(run("marks", cwd=tmp_path).stdout.splitlines())
    assert [(row["spectrum_id"], row["mark"]) for row in rows] == [("wanted", "interesting"), ("plain", "dull")]
    run("shortlist", "--output", "tonight.html", "--since", "1h", cwd=tmp_path)
    page = (tmp_path / "tonight.html").read_text()
    assert (page.count("<img"), "observe tonight" in page, "plain" in page.partition("base64")[0]) == (1, True, False)
    late = run("shortlist", "--output", "none.csv", "--since", "2200-01-01", cwd=tmp_path, check=False)
    assert "nothing in marks.sqlite was marked interesting" in late.stderr
