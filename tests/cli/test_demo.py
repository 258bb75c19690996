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
    assert "In: 401 spectra. Out: 401 scores, 0 rejected." in printed
    planted = re.findall(r"planted .* in a (\w+) +(\d+) of (\d+)", printed)
    assert {host for host, _, _ in planted} == {"galaxy", "quasar", "star"}
    assert all(found == count for _, found, count in planted)
    assert len(re.findall(r"2\d spectra +emerging", printed)) == 1
    assert re.search(r"the real quasar +changed +Broad lines weakened", printed)
    assert re.search(r"simulated\S+ +changed +Broad lines strengthened", printed)
    assert re.search(r"apparent supernova +novel", printed)
    assert re.search(r"sent with no redshift +novel +Type Ia supernova near peak at z = 0.0[12]", printed)
    assert len(printed.splitlines()) <= 40


def test_the_demo_runs_on_real_files():
    printed = run("demo", shared("data/sdss/galaxies")).stdout
    assert "In: 626 spectra. Out: 626 scores, 0 rejected." in printed
    assert 1 <= len(re.findall(r"^  \w+ +p=.* sdss-", printed, re.MULTILINE)) <= 8
