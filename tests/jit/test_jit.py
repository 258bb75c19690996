import subprocess
import sys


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
