"""docs/first-night.md, run as it is written. The marks that a reader makes in the viewer are made here directly."""

import os
import re
import subprocess
import sys
from pathlib import Path

from broker.records.alert import Alert
from broker.review.marks import MarkFile
from tests.parts import ROOT

GUIDE = (ROOT / "docs/first-night.md").read_text("utf-8")


def test_from_files_to_a_shortlist(tmp_path):
    def run(code):
        variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.check_output(["bash", "-ec", code], cwd=tmp_path, env=variables, text=True)

    (tmp_path / "broker").symlink_to(ROOT / "broker")
    score, summary, shortlist = re.findall(r"^```sh\n(.*?)^```", GUIDE, re.M | re.S)
    printed = run(score) + run(summary)
    for shown in (
        "supernova  sdss-2744-54272-0561-26",
        "Type Ia supernova",
        "13 inputs: 8 normal, 4 novel, 1 out_of_scope.",
    ):
        assert shown in GUIDE
        assert shown in printed
    (line,) = (line for line in (tmp_path / "scores.jsonl").read_text().splitlines() if "spec-2744" in line)
    alert = Alert.model_validate_json(line)
    MarkFile(tmp_path / "marks.sqlite").add(alert, alert.preview, "interesting", "", "reader")
    run(shortlist)
    assert all(alert.spectrum_id in (tmp_path / name).read_text("utf-8") for name in ("tonight.html", "tonight.csv"))
