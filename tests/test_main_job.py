"""Real spectra through real Kafka, by the commands that the README gives."""

import csv
import json

from tests.parts import run, shared
from tests.rig.kafka import read_all


def test_every_real_spectrum_comes_out_once_with_the_numbers_that_score_gives(kafka, sdss_registry, tmp_path):
    folders = shared("data/sdss/galaxies"), shared("data/sdss/others")
    run("push", *folders)
    run("serve", "--registry", sdss_registry, "--metrics-port", 0, "--exit-when-idle", 1)
    run("score", *folders, "--registry", sdss_registry, "--output", tmp_path / "scores.csv")
    alerts = run("listen", "--from-start", "--json", "--exit-when-idle", 1).stdout.splitlines()

    with (tmp_path / "scores.csv").open(newline="") as file:
        rows = {row["spectrum_id"]: row for row in csv.DictReader(file)}
    scores = [json.loads(message.value()) for message in read_all(kafka, "scores")]
    rejected = [message.key().decode() for message in read_all(kafka, "rejected")]
    print(f"{len(rows)} spectra: {len(scores)} scores, {len(rejected)} rejected, {len(alerts)} alerts")
    assert len(rows) == 2101
    assert sorted([score["spectrum_id"] for score in scores] + rejected) == sorted(rows)
    assert set(rejected) == {name for name, row in rows.items() if row["verdict"] == "rejected"}
    for score in scores:
        row = rows[score["spectrum_id"]]
        assert row["verdict"] == score["verdict"]
        for number in ("p_value", "fisher_score", "fisher_score_normalized"):
            assert (float(row[number]) if row[number] else None) == score[number]
    novel = sorted(score["spectrum_id"] for score in scores if score["verdict"] == "novel")
    assert sorted(json.loads(alert)["spectrum_id"] for alert in alerts) == novel != []
