import re
import signal
import subprocess
from urllib.request import urlopen

from tests.parts import COMMAND, run, shared


def test_the_demo_finds_what_it_planted_and_shows_it_in_the_viewer(monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "demo", "--view"], **pipes) as demo:
        try:
            url = next(match[0] for line in demo.stderr if (match := re.search(r"http://\S+", line)))
            with urlopen(url) as page:
                assert page.status == 200
        finally:
            demo.send_signal(signal.SIGINT)
        printed = demo.stdout.read()
    assert demo.returncode == 0
    assert "In: 401 spectra. Out: 400 scores, 1 rejected." in printed
    assert set(re.findall(r"planted (\w+)", printed)) == {"unknown_line", "second_redshift", "broad_lines", "supernova"}
    assert len(re.findall(r"^emerging .* 2\d spectra", printed, re.MULTILINE)) == 1


def test_the_demo_runs_on_real_files():
    printed = run("demo", shared("data/sdss/galaxies")).stdout
    assert "In: 626 spectra. Out: 626 scores, 0 rejected." in printed
    assert 1 <= len(re.findall(r"^misfit .* sdss-", printed, re.MULTILINE)) <= 20
