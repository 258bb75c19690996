"""`track` on files."""

import csv

from tests.parts import run
from tests.rig.epochs import visits
from tests.rig.files import write_spec


def test_each_spectrum_with_an_earlier_one_gets_a_row(registry, tmp_path):
    flaring, quiet, lone = visits(3)
    nights = {"c": flaring(1), "b": flaring(2, broad=True), "a": flaring(3), "d": quiet(1), "e": quiet(2), "f": lone(1)}
    for name, spectrum in nights.items():
        write_spec(tmp_path / "in" / f"{name}.fits", spectrum, MJD=60_000 + int(spectrum.exposure_id[3:]))
    (tmp_path / "in" / "broken.fits").write_bytes(b"SIMPLE  =")
    result = run("track", tmp_path / "in", "--registry", registry, "--output", tmp_path / "changes.csv")
    with (tmp_path / "changes.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {(row["earlier_source"][-6], row["source"][-6], row["verdict"], row["direction"]) for row in rows} == {
        ("c", "b", "novel", "appeared"),
        ("b", "a", "novel", "faded"),
        ("d", "e", "normal", ""),
    }
    assert "Broad lines weakened between 2023-02-27 and 2023-02-28" in result.stdout
    assert "Refused" in result.stderr
    assert "3 with no earlier one, 3 compared. Changed: 2." in result.stderr
