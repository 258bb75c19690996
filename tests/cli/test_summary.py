import json

import pytest

from broker import BrokerError
from broker.batch.fates import Fate, file_fates
from broker.batch.night import Night
from broker.batch.rows import Row
from broker.batch.writers import write_rows
from broker.records.assessment import Explanation
from broker.spectra.simulate import simulate
from tests.parts import run
from tests.rig.alerts import HOSTILE, preview, score
from tests.rig.kafka import produce
from tests.rig.service import drain, masked, send

WHY = Explanation(summary="odd", features=[], preview=preview())
NOVEL = {"verdict": "novel", "kind": "misfit", "p_value": 1e-5, "looks_like": "star", "explanation": WHY}
SCORES = [
    score("=a", survey="SDSS", exposure_id="e1", population="galaxies"),
    score("b", survey="SDSS", exposure_id="e2", flags=["x", "y"], **NOVEL),
    score("c", verdict="rejected", p_value=None, reason="bad_redshift: none was given"),
]


def test_a_night_on_kafka_adds_up_to_what_was_sent(kafka, registry):
    spectra = [
        (masked(each) if n == 3 else each).model_copy(update={"spectrum_id": f"s{n}", "exposure_id": f"e{n % 2}"})
        for n, each in enumerate(simulate(23, novelties=3))
    ]
    send(kafka, spectra[:20])
    produce(kafka, "spectra", [b"junk"])
    verdicts = drain(kafka, registry).verdicts
    send(kafka, spectra[20:])

    night = json.loads(run("summary", "--since", "1h", "--json").stdout)
    assert (night["inputs"], night["waiting"], night["verdicts"]) == (21, 3, verdicts)
    assert {name: sum(row.values()) for name, row in night["by_exposure"].items()} == {"e0": 10, "e1": 10, "(none)": 1}
    assert night["rejections"] == {"no_good_pixels": 1, "unreadable": 1}
    assert "s3  rejected  no_good_pixels" in run("summary", "--id", "s3").stdout
    assert "Still waiting for serve: 1" in run("summary", "--id", "s21").stderr
    assert "no record of s1 from that time" in run("summary", "--id", "s1", "--until", "1h", check=False).stderr


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet", ".fits"])
def test_every_kind_of_score_file_tells_the_same(tmp_path, suffix):
    write_rows(path := tmp_path / f"scores{suffix}", [Row("file", each) for each in SCORES])
    assert list(file_fates(path)) == [Fate.of(each.model_dump()) for each in SCORES]


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", "{}"), ("a.jsonl", "[1"), ("a.csv", "ra,dec\n1,2")])
def test_another_file_is_refused_by_row(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(BrokerError, match=f"row 1 of .*{name} is no score record"):
        list(file_fates(tmp_path / name))


def test_a_long_table_keeps_the_worst_rows_and_still_adds_up():
    rows = [{"spectrum_id": "a", "verdict": "normal", "exposure_id": f"e{n}"} for n in range(30)]
    rows += [{"spectrum_id": "b", "verdict": "a_new_verdict", "exposure_id": HOSTILE}] * 2
    lines = list(Night(map(Fate.of, rows)).lines(most_rows=1))
    assert lines[0] == "32 inputs: 30 normal, 2 a_new_verdict."
    assert [line.split()[-3:] for line in lines[2:5]] == [
        ["inputs", "normal", "a_new_verdict"],
        ["2", "0", "2"],
        ["30", "30", "0"],
    ]
    assert all(map(str.isprintable, lines))


def test_names_and_reasons_come_before_the_tables():
    lines = list(Night(Fate.of(each.model_dump()) for each in SCORES).lines(20))
    assert [line.split(":")[0] for line in lines[:3]] == ["3 inputs", "Novel", "Rejected"]
    assert lines[-4].startswith("exposure")


def test_reasons_that_differ_only_in_their_numbers_are_counted_together():
    rows = [{"spectrum_id": "a", "verdict": "artefact", "reason": f"S/N {snr} is under 2"} for snr in (-0.5, 1e-09)]
    assert list(Night(map(Fate.of, rows)).lines(1))[-1] == "Set aside, 2, for example: S/N -0.5 is under 2."
