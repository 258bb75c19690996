import os
import subprocess
import sys
from types import ModuleType

import pytest

from broker.jit.fingerprint import fingerprint
from tests.parts import COMMAND, run, shared

HITS = "len(step.dispatcher.stats.cache_hits)"


def test_a_cached_kernel_follows_a_change_in_what_it_imports(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "middle.py").write_text("from toy.far import STEP\n")
    source = "from broker.jit import kernel\nfrom toy.middle import STEP\n@kernel\ndef step(x):\n    return x + STEP\n"
    (package / "near.py").write_text(source)

    def result_and_cache_hits(step):
        (package / "far.py").write_text(f"STEP = {step}\n")
        script = "from toy.near import step; print(step(1), len(step.dispatcher.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).split()

    assert [result_and_cache_hits(step) for step in (1, 1, 2)] == [["2", "0"], ["2", "1"], ["3", "0"]]


FAR = """
import enum, typing, numpy
from broker.jit import kernel, summing_kernel
STEP, TABLE, UNUSED = 1, numpy.zeros(5000), 1
class Kind(enum.IntEnum):
    ONE = 1
class Pair(typing.NamedTuple):
    left: int; right: int
class Nest(typing.NamedTuple):
    pairs: tuple[Pair, ...]
@kernel
def inner(x, offset=1):
    return sum([x * STEP * 2 for _ in range(3)]) + TABLE[2500] + offset
@kernel
def unused(x):
    return x - 1
"""
NEAR = """
import far
from far import Kind, Nest, kernel
@kernel
def outer(nest: Nest):
    return far.inner(nest.pairs[0].left) + Kind.ONE
"""


@pytest.mark.parametrize(
    ("old", "new", "is_built_in"),
    [
        ("TABLE, UNUSED = 1,", "TABLE, UNUSED = 2,", True),
        ("class Kind", "TABLE[2500] = 1\nclass Kind", True),
        ("ONE = 1", "ONE = 2", True),
        ("left: int; right: int", "right: int; left: int", True),
        ("offset=1", "offset=2", True),
        ("STEP * 2", "STEP * 3", True),
        ("+ offset", "- offset", True),
        ("@kernel\ndef inner", "@summing_kernel\ndef inner", True),
        ("5000), 1", "5000), 2", False),
        ("x - 1", "x - 2", False),
        ("@kernel\ndef inner", "# A remark.\n@kernel\ndef inner", False),
    ],
)
def test_only_what_is_built_into_a_kernel_changes_its_fingerprint(monkeypatch, old, new, is_built_in):
    def fingerprint_with(source):
        far, near = ModuleType("far"), {}
        exec(source, vars(far))
        monkeypatch.setitem(sys.modules, "far", far)
        exec(NEAR, near)
        return fingerprint(near["outer"])

    assert old in FAR
    assert (fingerprint_with(FAR) != fingerprint_with(FAR.replace(old, new))) == is_built_in


def test_with_compiling_switched_off_the_verdicts_are_the_same():
    files = min(shared("data/sdss/galaxies").iterdir()), shared("data/stars/odd/spec-0470-51929-0286.fits.gz")
    compiled, plain = (run("score", *files, env={"NUMBA_DISABLE_JIT": off}) for off in "01")
    assert "novel" in compiled.stdout
    assert (plain.stdout, plain.stderr) == (compiled.stdout, compiled.stderr)


@pytest.mark.slow
def test_the_first_score_compiles_the_largest_kernels_once(tmp_path):
    galaxy = min(shared("data/sdss/galaxies").iterdir())
    subprocess.run(
        [*COMMAND, "score", galaxy], cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True
    )
    compiled = [path.name for path in tmp_path.rglob("*.nbc")]
    assert any(name.startswith("examination.") for name in compiled)
    twice = [name for name in compiled if name.startswith(("examination.", "scan.")) and not name.endswith(".1.nbc")]
    assert twice == [], "the two processes used other types than scoring does"


@pytest.fixture
def toy(tmp_path):
    """A module with a kernel that calls another, and a way to run it that gives the number of cache hits."""
    folder = tmp_path / "install"
    folder.mkdir()
    kernels = "@kernel\ndef inner(x):\n    return x + 1\n@kernel\ndef step(x):\n    return inner(x)\n"
    (folder / "toy.py").write_text(f"from broker.jit import is_compiled, kernel\n{kernels}")

    def run(before="", **variables):
        script = f"import numba; {before}\nfrom toy import step; assert step(1) == 2; print({HITS})"
        inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        return int(subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder, env=inherited | variables))

    return folder, run


def test_a_kernel_counts_as_compiled_once_any_process_has_cached_it(toy):
    _, run = toy
    assert run("from toy import *; assert not is_compiled(step)") == 0
    assert run("from toy import *; assert is_compiled(step) and inner(0.5) == 1.5") == 1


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
    (index,), (caller,) = (folder.glob(f"__pycache__/toy.{name}_*.nbi") for name in ("inner", "step"))
    current = set(index.parent.iterdir())
    caller.unlink()
    index.write_bytes(index.read_bytes()[:40])
    (folder / "other.py").touch()
    kept = {index.with_name("other.step_01234567-2.py311.nbi"), index.with_name("toy.cpython-311.pyc")}
    for path in (
        *kept,
        index.with_name("toy.old_01234567-2.py311.1.nbc"),
        index.with_name("toy.step_01234567-5.py311.1.nbc"),
        index.with_name("gone.f_01234567-9.py311.nbi"),
    ):
        path.touch()
    assert [run(), run(), run()] == [0, 0, 1]
    assert set(index.parent.iterdir()) == current | kept


def test_the_files_of_a_module_that_has_moved_into_a_subpackage_are_removed(tmp_path):
    old = tmp_path / "toy/__pycache__/moved.step_01234567-2.py311.nbi"
    for path in old, tmp_path / "toy/__init__.py", tmp_path / "toy/inner/__init__.py":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "toy/inner/moved.py").write_text("from broker.jit import kernel\n@kernel\ndef step(x):\n    return x\n")
    subprocess.run([sys.executable, "-B", "-c", "from toy.inner.moved import step; step(1)"], cwd=tmp_path, check=True)
    assert not old.exists()
