"""The package as a whole: its layers, and its life outside the checkout."""

import ast
import subprocess
import sys

import pytest

from tests.parts import ROOT, program

LAYERS = (
    *("support", "jit", "spectra", "records", "known", "detect", "planting", "model"),
    *("stream", "batch", "compare", "review", "view", "demo", "cli", "image"),
)


def test_imports_run_one_way():
    upward = []
    for rank, layer in enumerate(LAYERS):
        for path in (ROOT / "broker" / layer).rglob("*.py"):
            modules = (
                node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)
            )
            later = tuple(f"broker.{name}" for name in LAYERS[rank + 1 :])
            upward += [(path.name, module) for module in modules if module.startswith(later)]
    assert upward == []
    assert {path.parent.name for path in ROOT.glob("broker/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from broker import Known, Publisher, Spectrum, Subscriber", {"numba", "sklearn"}),
        ("import broker.stream.service.loop", {"sklearn", "astropy", "matplotlib"}),
        ("import broker.cli.main", {"numpy", "pydantic"}),
    ],
)
def test_light_uses_load_no_heavy_library(statement, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"], text=True)
    assert unwanted.isdisjoint(loaded.split())


@pytest.mark.timeout(900)
def test_the_demo_runs_when_installed_from_a_wheel_and_from_git(tmp_path):
    def call(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    program("git", "install git")
    pip = (tmp_path / "env/bin/pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt")
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    call(sys.executable, "-m", "venv", "env")
    for source in ([*tmp_path.glob("*.whl")], ["--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"]):
        call(*pip, *source)
        assert "Out: 400 scores, 1 rejected." in call(tmp_path / "env/bin/novelty-broker", "demo")
