"""Real parts that tests need and a machine may lack."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("NOVELTY_BROKER_TEST_SHARED", ROOT.parent / "shared"))
COMMAND = [sys.executable, "-m", "broker"]


def missing(what_to_get):
    """Skip the test, or fail it in CI, where nothing may be missing."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what_to_get)


def program(name, what_to_get):
    return shutil.which(name) or missing(f"{name} is not on PATH: {what_to_get}")


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        missing(f"{path} is missing: see docs/development.md for the real spectra that tests read")
    return path


def run(*arguments, check=True, env=None, **options):
    """Run the command as a user would."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    assert not check or result.returncode == 0, result.stderr
    return result
