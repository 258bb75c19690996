"""Real parts that tests need and a machine may lack."""

import logging
import os
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

import pytest

from broker.cli.main import main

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


def call(*arguments, check=True, env=None, cwd="."):
    """Like `run`, but in this process, which spares the imports. Not for services, which take over signals."""
    output, errors = TextIOWrapper(BytesIO(), "utf-8", write_through=True), StringIO()
    with (
        patch.object(sys, "argv", ["novelty-broker", *map(str, arguments)]),
        patch.object(logging.root, "handlers", []),
        patch.dict(os.environ, env or {}),
        chdir(cwd),
        redirect_stdout(output),
        redirect_stderr(errors),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    printed = output.buffer.getvalue().decode()
    result = subprocess.CompletedProcess(arguments, ending.value.code, printed, errors.getvalue())
    assert not check or result.returncode == 0, result.stderr
    return result
