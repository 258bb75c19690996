import csv
import json

import numpy as np
import pytest
from astropy.table import Table
from pyarrow import parquet

from broker import BrokerError
from broker.batch import writers
from broker.batch.columns import COLUMNS
from broker.batch.rows import Row
from broker.batch.writers import write_rows
from broker.records.alert import Alert
from broker.records.assessment import Assessment, Explanation, Match
from broker.records.preview import Feature, Preview

FORMATS = ["csv", "parquet", "fits", "jsonl"]
LONG = str(2**63 + 1)
EXPLANATION = Explanation(
    summary="Excess at 6565 Å (Hα)",
    features=[Feature(rest=(6560, 6570), observed=(7216, 7227), sign="excess", strength=9, line="Hα")],
    preview=Preview(wavelength=[6565], flux=[2], model=[1], noise=[0.1]),
)
NAMED = {"population": "galaxies", "looks_like": "supernova", "match": Match(type="Ia", redshift=0.125)}


def row(source, **fields):
    return Row(source, Assessment(**{"spectrum_id": "a", "model_version": "v", "verdict": "normal"} | fields))


ROWS = [
    row("a.fits", p_value=0.123456789012, cluster=0, spectrum_id=LONG, flags=["spike", "dropout"]),
    row("b.fits", verdict="rejected", reason="bad_redshift: nan", redshift=np.nan),
    row("a much longer name.fits", verdict="novel", p_value=1e-9, kind="misfit", explanation=EXPLANATION, **NAMED),
]


def read(path):
    if path.suffix == ".jsonl":
        return [json.loads(line, parse_constant=pytest.fail) for line in path.read_text().splitlines()]
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".fits":
        table = Table.read(path, character_as_bytes=False)
        return [dict(zip(table.colnames, values, strict=True)) for values in table.as_array().tolist()]
    with path.open(newline="", encoding="utf-8") as file:
        return [{name: value or None for name, value in found.items()} for found in csv.DictReader(file)]


@pytest.mark.parametrize("extension", FORMATS)
def test_every_format_holds_the_same_rows(tmp_path, monkeypatch, extension):
    monkeypatch.setattr(writers, "ROWS_AT_ONCE", 2)
    path = tmp_path / "new [folder]" / f"scores.{extension}"
    write_rows(path, iter(ROWS))
    normal, rejected, novel = read(path)
    assert (normal["spectrum_id"], float(normal["p_value"]), int(normal["cluster"])) == (LONG, 0.123456789012, 0)
    assert (rejected["p_value"], rejected["cluster"], rejected["reason"]) == (None, None, "bad_redshift: nan")
    assert novel["source"] == "a much longer name.fits"
    assert novel["summary"] == ("Excess at 6565 A (H-alpha)" if extension == "fits" else EXPLANATION.summary)
    if extension == "jsonl":
        assert Alert.model_validate(novel).preview == EXPLANATION.preview
        assert Assessment.model_validate(normal) == ROWS[0].assessment
    else:
        assert (normal["flags"], float(novel["feature_first"])) == ("spike dropout", 6560)
        assert (novel["population"], novel["looks_like"], novel["match_type"]) == ("galaxies", "supernova", "Ia")
        assert (float(novel["match_redshift"]), normal["match_redshift"]) == (0.125, None)
    assert list(path.parent.iterdir()) == [path]


def test_tables_leave_out_no_field_by_accident():
    assert set(Assessment.model_fields) - set(COLUMNS) == {
        "schema_version",
        "embedding",
        "explanation",
        "match",
        "grid",
        "known",
    }
    assert [COLUMNS[name] for name in ("ra", "fiber", "observed_at", "match_phase")] == [float, int, str, float]


@pytest.mark.parametrize("extension", FORMATS)
def test_an_interrupted_run_leaves_the_earlier_file_as_it_was(tmp_path, extension):
    def interrupted():
        yield from ROWS
        raise KeyboardInterrupt

    path = tmp_path / f"scores.{extension}"
    write_rows(path, [])
    with pytest.raises(KeyboardInterrupt):
        write_rows(path, interrupted())
    assert read(path) == []
    assert list(tmp_path.iterdir()) == [path]


def test_a_senders_formula_stays_text_in_a_spreadsheet(tmp_path):
    write_rows(tmp_path / "a.csv", [row("=cmd.fits", spectrum_id='@x,"y"\nz', dec=-1.5)])
    [found] = read(tmp_path / "a.csv")
    assert (found["source"], found["spectrum_id"], found["dec"]) == ("'=cmd.fits", '\'@x,"y"\nz', "-1.5")


def test_an_unknown_extension_is_refused_before_any_work(tmp_path):
    with pytest.raises(BrokerError, match=r"\.csv, \.parquet"):
        write_rows(tmp_path / "a.xlsx", map(pytest.fail, ["a row was asked for"]))
