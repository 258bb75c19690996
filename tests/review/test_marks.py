import csv
import gzip
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from broker import read_spectra
from broker.model.recipe import Recipe
from broker.model.training.exclusion import without_objects
from broker.model.training.shards import write_shards
from broker.model.training.training_set import TrainingSet
from broker.review.marks import LABELS, MarkFile, label_of, not_ordinary
from broker.spectra.simulate import simulate
from tests.parts import run
from tests.rig.alerts import alert, group_alert, names, preview, score
from tests.rig.files import write_specs


@pytest.fixture
def file(tmp_path):
    return MarkFile(tmp_path / "marks.sqlite")


def mark(file, record, label, note=""):
    return file.add(record, preview(), label, note, "ada")


def test_the_marks_of_release_0_2_open_with_their_records_and_plots(file):
    """The sample is never made again. It holds a misfit alert, a changed one and a score record, of demo spectra."""
    file.path.write_bytes(gzip.decompress(Path(__file__).with_name("marks-0.2.0.sqlite.gz").read_bytes()))
    misfit, changed, normal = file.read()
    assert [(each.label, each.note) for each in (misfit, normal)] == [("interesting", "Hα"), ("dull", "")]
    assert (misfit.record.match.type, changed.record.change.direction) == ("Ia", "faded")
    assert "broad_lines_expected" in normal.record.flags
    drawn = [each.record.placed(file.preview_of(each.record)) for each in (misfit, changed)]
    assert [(each.spectral_class, round(each.redshift, 2)) for each in drawn] == [("GALAXY", 0.01), ("QSO", 0.35)]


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


def test_the_interesting_and_the_artefacts_are_not_ordinary(file):
    for label in ("interesting", "dull", "artefact"):
        mark(file, alert(label), label)
    mark(file, group_alert("emerging", [alert("member"), alert("dull")]), "interesting")
    mark(file, alert("taken off"), "interesting")
    mark(file, alert("taken off"), None)
    assert names(not_ordinary(file.read())) == ["interesting", "artefact", "member"]


def test_training_with_marks_learns_from_just_the_other_spectra(file, tmp_path):
    spectra, recipe = list(simulate(300, seed=1)), Recipe()
    marked = [score("seen again", object_id=spectra[n].object_id, survey=spectra[n].survey) for n in (3, 290)]
    shards = without_objects(write_shards(spectra, tmp_path / "all", recipe), marked, "marked", tmp_path)
    others = write_shards([each for n, each in enumerate(spectra) if n not in (3, 290)], tmp_path / "others", recipe)
    ours, theirs = (TrainingSet.of(each, recipe.preprocessing).whole().flux for each in (shards, others))
    np.testing.assert_array_equal(ours, theirs)
    assert shards[0].epoch(10) == others[0].epoch(10) != b""

    write_specs(tmp_path / "spectra", spectra)
    assert "no marks" in run("train", "spectra", "--marks", file.path, cwd=tmp_path, check=False).stderr
    for spectrum, label in zip(read_spectra(tmp_path / "spectra"), LABELS, strict=False):
        mark(file, score(**spectrum.observation(), name=spectrum.spectrum_id), label)
    printed = run("train", "spectra", "--marks", file.path, cwd=tmp_path).stdout
    assert "298 spectra" in printed
    assert "2 marked interesting or an artefact" in printed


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


def test_damaged_marks_are_named_and_cost_no_other(file, tmp_path):
    unusable = ["record = x'00ff'", "record = '{}'", "record = 7", "label = 'dul'", "marked_at = 'today'"]
    usable = ["preview = '{'", "note = CAST(x'ff' AS TEXT)", "record = CAST(record AS TEXT)"]
    for number, damage in enumerate([*unusable, *usable], 1):
        mark(file, alert(f"s{number}"), "interesting")
        with closing(sqlite3.connect(file.path)) as database, database:
            database.execute(f"UPDATE marks SET {damage} WHERE number = {number}")
    listed = run("marks", cwd=tmp_path)
    assert len(listed.stdout.splitlines()) == 1 + len(usable)
    assert all(f"skipped mark number {number}," in listed.stderr for number in range(1, 6))
    written = run("shortlist", "--output", "tonight.html", "--since", "1h", cwd=tmp_path).stderr
    assert "Wrote 3 targets" in written
    assert "the plot of mark number 6 is damaged" in written
    assert '"level"' not in written  # Only the services log JSON.
