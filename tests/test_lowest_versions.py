"""The lower bounds in pyproject.toml are true."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.parts import ROOT, shared

IMPORT_EVERYTHING = """
import importlib, pkgutil, broker
for module in pkgutil.walk_packages(broker.__path__, "broker."):
    if module.name != "broker.__main__":
        importlib.import_module(module.name)
"""


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_demo_and_the_commands_run_on_the_lowest_versions(tmp_path):
    def call(program, *arguments):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [tmp_path / "env/bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, listed in project["optional-dependencies"].items() if name != "dev" for each in listed]
    bounds = [*project["dependencies"], *extras]
    assert [each for each in bounds if ">=" not in each] == []
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    call("pip", "install", "--quiet", "--no-compile", ROOT, *(each.replace(">=", "==") for each in bounds))

    call("python", "-c", IMPORT_EVERYTHING)
    assert "serve" in call("novelty-broker", "--help")
    assert "supernova" in call("novelty-broker", "demo").lower()
    call("novelty-broker", "train", shared("data/sdss/galaxies"), "--registry", "models", "--shards", "shards")
    for name in "scores.parquet", "scores.fits":
        call("novelty-broker", "score", shared("data/sdss/others"), "--registry", "models", "--output", name)
        assert (tmp_path / name).stat().st_size > 10_000
