import os
import subprocess
import sys

import pytest

from broker.image.kernels import VECTORISED_FLAGS, best_target, numba_settings

MODULE = """
from broker.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize(
    ("line", "best"),
    [
        (f"flags\t: fpu {' '.join(sorted(VECTORISED_FLAGS))}", "x86-64-v3"),
        (f"flags\t: {' '.join(sorted(VECTORISED_FLAGS - {'fma'}))}", "generic"),
        ("Features\t: fp asimd", "generic"),
    ],
)
def test_a_target_needs_all_of_its_flags(tmp_path, line, best):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\n{line}\n")
    assert best_target(tmp_path / "cpuinfo") == best


@pytest.mark.skipif(sys.platform != "linux", reason="the image is Linux")
def test_built_kernels_are_loaded_and_missing_ones_are_compiled_elsewhere(tmp_path):
    built, scratch = tmp_path / "built", tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "doubling.py").write_text(MODULE)
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | {
        "TMPDIR": str(scratch)
    }

    def python(code, **variables):
        return subprocess.check_output([sys.executable, "-c", code], env=env | variables, cwd=tmp_path, text=True)

    def contents():
        return {path: path.read_bytes() for path in built.rglob("*.nb?")}

    python("from doubling import double; double(1)", **numba_settings(best_target(), built / best_target()))
    before = contents()
    borrow = f"from broker.image.kernels import borrow; borrow({str(built)!r}); from doubling import double; "
    report = "print(double(2), double(0.25), *map(len, double.dispatcher.stats[1:]))"
    assert python(borrow + report) == "4 0.5 1 1\n"
    assert contents() == before
    assert not list(scratch.iterdir())
