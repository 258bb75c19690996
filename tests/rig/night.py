"""Run the shared yardsticks through the command line, as a user would. Each gives its figures by name."""

import sys
from collections import defaultdict
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO
from pathlib import Path

import numpy as np

from tests.parts import run, shared


def yardstick_module(name="night"):
    if (tools := str(shared("tools"))) not in sys.path:
        sys.path.append(tools)
    return import_module(name)


def trained(folder, *inputs):
    """The options that make `score` use a model of some inputs."""
    run("train", *inputs, "--registry", folder / "registry", "--shards", folder / "shards")
    return "--registry", folder / "registry"


def graded(tool, folder, *options):
    """Score the folder's stream into scores.csv, with the starter model unless the options name a registry."""
    run("score", folder / "stream", "--output", folder / "scores.csv", *options, cwd=folder)
    with redirect_stdout(StringIO()):
        return tool.grade(folder, folder / "scores.csv")


def night_figures(folder, seed, soil=0):
    """With the share of each kind that alerts. `soil` is the share of oddities in the training set."""
    night, inputs, rng = yardstick_module(), [folder / "train"], np.random.default_rng(seed)
    if not inputs[0].exists():
        night.make(folder, seed)
    if soil:  # The yardstick makes one oddity for every fifty files that it is given.
        files = [(path, group) for path, group, _ in night.training_files() if (inputs[0] / path.name).exists()]
        picks = np.resize(rng.permutation(len(files)), round(50 * soil * len(files)))
        inputs.append(folder / f"oddities-{soil}")
        night.write_oddities(inputs[1], [files[n] for n in picks], rng)
    figures = graded(night, folder, *trained(folder / f"model-{soil}", *inputs))
    rows, alerts = {Path(row["source"]).name: row for row in night.read_rows(folder / "scores.csv")}, defaultdict(list)
    for truth in night.read_rows(folder / "truth.csv"):
        if truth["role"] in ("named", "novel"):
            alerts[truth["kind"]].append(rows[truth["file"]]["verdict"] == "novel")
    return figures | {f"{kind}_alerts": np.mean(each) for kind, each in sorted(alerts.items())}


def surveys_figures(folder, seed, own_training=False):
    surveys, catalog = yardstick_module("surveys"), ("--catalog", folder / "catalog.csv")
    surveys.make(folder, seed)
    return graded(surveys, folder, *catalog, *(trained(folder, folder / "train", *catalog) if own_training else ()))


def transients_figures(folder, seed):
    transients = yardstick_module("transients")
    transients.make(folder, seed)
    return graded(transients, folder, "--catalog", folder / "catalog.csv")
