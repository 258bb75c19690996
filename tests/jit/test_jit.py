import os
import subprocess
import sys

import pytest

from tests.parts import COMMAND, shared


def test_a_cached_kernel_follows_a_change_in_what_it_imports(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "middle.py").write_text("from toy.far import STEP\n")
    source = "from broker.jit import kernel\nfrom toy.middle import STEP\n@kernel\ndef step(x):\n    return x + STEP\n"
    (package / "near.py").write_text(source)

    def result_and_cache_hits(step):
        (package / "far.py").write_text(f"STEP = {step}\n")
        script = "from toy.near import step; print(step(1), len(step.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).split()

    assert [result_and_cache_hits(step) for step in (1, 1, 2)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_a_kernel_that_another_has_called_is_still_callable_and_only_then_cached(tmp_path):
    kernels = "@kernel\ndef inner(x):\n    return x + 1\n@kernel\ndef outer(x):\n    return 2 * inner(x)\n"
    (tmp_path / "toy.py").write_text(f"from broker.jit import is_compiled, kernel\n{kernels}")

    def run(script):
        command = [sys.executable, "-B", "-c", f"from toy import *; print({script})"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert run("is_compiled(outer), outer(1), is_compiled(inner)") == ["False", "4", "False"]
    assert run("is_compiled(outer), outer(2), outer(0.5), inner(2)") == ["True", "6", "3.0", "3"]
    assert run("is_compiled(inner)") == ["True"]


@pytest.mark.slow
def test_the_first_score_compiles_each_kernel_once(tmp_path):
    galaxy = min(shared("data/sdss/galaxies").iterdir())
    subprocess.run(
        [*COMMAND, "score", galaxy], cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True
    )
    compiled = [path.name for path in tmp_path.rglob("*.nbc")]
    assert any(name.startswith("examination.") for name in compiled)
    assert all(name.endswith(".1.nbc") for name in compiled), "the two processes used other types than scoring does"


@pytest.fixture
def toy(tmp_path):
    """A module with one kernel, and a way to run it that gives the number of cache hits."""
    folder = tmp_path / "install"
    folder.mkdir()
    (folder / "toy.py").write_text("from broker.jit import kernel\n@kernel\ndef step(x):\n    return x + 1\n")

    def run(before="", **variables):
        script = f"import numba; {before}\nfrom toy import step; assert step(1) == 2; print(len(step.stats.cache_hits))"
        inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        return int(subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder, env=inherited | variables))

    return folder, run


def test_a_kernel_runs_on_a_full_disk_and_leaves_nothing(toy):
    folder, run = toy
    assert run("from resource import *; setrlimit(RLIMIT_FSIZE, (2000, 2000))") == 0
    assert list(folder.glob("__pycache__/*")) == []


def test_with_a_read_only_install_and_no_home_the_cache_is_private_or_absent(toy, tmp_path):
    folder, run = toy
    (folder / "__pycache__").touch()  # No folder can be made there, even by root.
    homeless = {"HOME": os.devnull, "TMPDIR": str(tmp_path)}
    assert [run(**homeless), run(**homeless)] == [0, 1]
    (private,) = tmp_path.glob("novelty-broker-kernels-*")
    private.chmod(0o777)
    assert run(**homeless) == 0


def test_damaged_cache_files_are_replaced_and_stale_ones_removed(toy):
    folder, run = toy
    run()
    (index,) = folder.glob("__pycache__/*.nbi")
    current = set(index.parent.iterdir())
    index.write_bytes(index.read_bytes()[:40])
    (folder / "other.py").touch()
    kept = {index.with_name("other.step_01234567-2.py311.nbi"), index.with_name("toy.cpython-311.pyc")}
    for path in (
        *kept,
        index.with_name("toy.old_01234567-2.py311.1.nbc"),
        index.with_name("gone.f_01234567-9.py311.nbi"),
    ):
        path.touch()
    assert [run(), run()] == [0, 1]
    assert set(index.parent.iterdir()) == current | kept


def test_the_files_of_a_module_that_has_moved_into_a_subpackage_are_removed(tmp_path):
    old = tmp_path / "toy/__pycache__/moved.step_01234567-2.py311.nbi"
    for path in old, tmp_path / "toy/__init__.py", tmp_path / "toy/inner/__init__.py":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "toy/inner/moved.py").write_text("from broker.jit import kernel\n@kernel\ndef step(x):\n    return x\n")
    subprocess.run([sys.executable, "-B", "-c", "from toy.inner.moved import step; step(1)"], cwd=tmp_path, check=True)
    assert not old.exists()
