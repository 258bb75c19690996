"""The package as a whole: its layers, and its life outside the checkout."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.parts import ROOT, program

LAYERS = (
    *("support", "jit", "spectra", "records", "known", "detect", "planting", "model"),
    *("stream", "batch", "compare", "review", "check", "view", "demo", "cli", "image"),
)


@pytest.fixture(scope="module")
def imports():
    """The package's modules that each one imports: at its top, inside a function, or only for type checking."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("broker/**/*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                inner = (f"{node.module}.{each.name}" for each in node.names)
                yield from (name if name in paths else node.module for name in inner)

    return {module: paths.keys() & imported(path) for module, path in paths.items()}


def test_no_module_is_in_an_import_circle(imports):
    assert "broker.records.assessment" in imports["broker.records.alert"]
    TopologicalSorter(imports).prepare()  # It raises an error that lists the circle.


def test_imports_run_one_way(imports):
    rank = {module: LAYERS.index(layer) for module in imports for layer in module.split(".")[1:2] if layer in LAYERS}
    rank["broker.spectra.simulate"] = LAYERS.index("planting")  # It plants novelties, and users import it from here.
    assert [(module, other) for module in rank for other in imports[module] if rank.get(other, 0) > rank[module]] == []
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


@pytest.mark.slow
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
        assert "Out: 401 scores, 0 rejected." in call(tmp_path / "env/bin/novelty-broker", "demo")
