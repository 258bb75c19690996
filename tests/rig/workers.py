"""What the workers of `pytest -n` share: compiled kernels, one Kafka, and whatever is slow to make."""

import compileall
import fcntl
import os
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.parts import ROOT
from tests.rig.kafka import Cluster


def pytest_sessionstart(session):
    """This runs before the workers start, so that they do not each compile the same kernels."""
    config = session.config
    if not config.getoption("numprocesses") or hasattr(config, "workerinput"):
        return
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The workers already fill the cores.
    compileall.compile_dir(ROOT / "broker", quiet=1)  # Under PYTHONDONTWRITEBYTECODE, each command would do it again.
    stack = ExitStack()
    config.add_cleanup(stack.close)
    warming = subprocess.Popen([sys.executable, "-c", "from broker.image.warm import exercise; exercise()"], cwd=ROOT)
    with warming, suppress(pytest.skip.Exception, pytest.fail.Exception):  # Each test that lacks Kafka will say so.
        os.environ["TEST_KAFKA"] = stack.enter_context(Cluster()).bootstrap


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """`once(name, fill)` gives a folder that `fill(folder)` has filled, in whichever worker asked first."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def folder_of(name, fill):
        folder, done = base / name, base / f"{name}.done"
        with (base / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                folder.mkdir(exist_ok=True)
                fill(folder)
                done.touch()
        return folder

    return folder_of
