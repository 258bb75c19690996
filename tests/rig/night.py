"""Measure a mixed night on the shared yardstick, through the command line."""

import sys
from contextlib import redirect_stdout
from io import StringIO

from tests.parts import run, shared


def yardstick_module():
    sys.path.append(str(shared("tools")))
    import night

    return night


def night_figures(folder, seed):
    """The search may have learnt from the supernovae planted here. benchmarks.completeness plants others."""
    night, registry, table = yardstick_module(), folder / "registry", folder / "scores.csv"
    night.make(folder, seed)
    run("train", folder / "train", "--registry", registry, "--shards", folder / "shards")
    run("score", folder / "stream", "--registry", registry, "--output", table)
    with redirect_stdout(StringIO()):
        return night.grade(folder, table)
