import re
import subprocess
import sys

import pytest

from broker.compare import toy_study
from tests.parts import call


def test_with_no_path_the_toy_problems_run_alone(monkeypatch, tmp_path):
    monkeypatch.setattr(toy_study, "TOYS", [toy._replace(ordinary=1000, novelties=50) for toy in toy_study.TOYS])
    monkeypatch.setattr(toy_study, "DRAWS", 1)
    assert call("compare", cwd=tmp_path).stdout == "compare.html\n"
    page = (tmp_path / "compare.html").read_text("utf-8")
    published, ours = zip(*re.findall(r"<td>([−\d.]+)</td><td><b>([−\d.]+)</b>", page), strict=True)
    assert " ".join(published) == "−0.0004 −0.0006 −0.0140 −0.1517 0.3478 0.3365 0.0193 −0.9392 0.9835 0.9684"
    ours = [float(value.replace("−", "-")) for value in ours]
    assert max(ours[:-2]) < 0.8 < min(ours[-2:])
    assert page.count("<img") == 2


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--no-toys"], "nothing to compare"), (["--report", "spec.fits"], "an .html file")]
)
def test_a_hopeless_run_is_refused(arguments, message, tmp_path):
    result = call("compare", *arguments, check=False, cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert message in result.stderr


def test_a_missing_extra_is_named(tmp_path):
    script = "import sys; sys.modules['matplotlib'] = None; from broker.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "compare"], capture_output=True, text=True, cwd=tmp_path)
    assert 'pip install ".[compare]"' in result.stderr
