"""Measure a mixed night on the shared yardstick, through the command line, and supernovae that the library lacks."""

import csv
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np

from broker import load_model, read_spectra
from broker.model.phenomena import Phenomena
from tests.parts import run, shared


def yardstick_module():
    sys.path.append(str(shared("tools")))
    import night

    return night


def planted_supernovae():
    """The name, type and spectrum of each supernova that the yardstick plants."""
    night = yardstick_module()
    rows = night.read_rows(shared("data/supernovae/catalog.csv"))
    names = {np.loadtxt(shared("data/supernovae") / row["file"]).tobytes(): row["object"] for row in rows}
    return [(names[spectrum.tobytes()], kind, spectrum) for kind, spectrum in night.read_supernovae()]


def without_supernova(model, name):
    """The model with every phase of one supernova taken out of its library."""
    population = model.population("sdss-galaxy")
    examples = population.phenomena.library["supernovae"]
    keep = np.array([example.source != name for example in examples])
    library = population.phenomena.library | {"supernovae": [each for each in examples if each.source != name]}
    model_of_all = population.misfit.search_model
    slack = {"supernovae": model_of_all.slack["supernovae"][keep]}
    misfit = replace(population.misfit, search_model=model_of_all._replace(slack=slack))
    population = replace(population, phenomena=Phenomena(population.phenomena.definitions, library), misfit=misfit)
    return replace(model, populations={population.name: population})


def night_figures(folder, seed):
    """The yardstick's figures. Those of supernovae are with the planted one left out, and `_in_library` with it in."""
    night, files = yardstick_module(), _make(folder, seed)
    registry, table = folder / "registry", folder / "scores.csv"
    run("train", folder / "train", "--registry", registry, "--shards", folder / "shards")
    run("score", folder / "stream", "--registry", registry, "--output", table)
    with redirect_stdout(StringIO()):
        flattered = night.grade(folder, table)
    model, rows = load_model(registry), {Path(row["source"]).name: row for row in night.read_rows(table)}
    for name, planted_in in files.items():
        spectra = (spectrum for file in planted_in for spectrum in read_spectra(folder / "stream" / file))
        for file, found in zip(planted_in, without_supernova(model, name).assess(spectra), strict=True):
            kind = found.match and found.match.type
            rows[file] |= {"verdict": found.verdict, "looks_like": found.looks_like, "match_type": kind}
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, next(iter(rows.values())))
        writer.writeheader()
        writer.writerows(rows.values())
    with redirect_stdout(StringIO()):
        figures = night.grade(folder, table)
    return figures | {f"{name}_in_library": value for name, value in flattered.items() if name.startswith("supernova")}


def _make(folder, seed):
    """Write the night, and say which files hold each supernova."""
    night, files = yardstick_module(), defaultdict(list)
    names = {spectrum.tobytes(): name for name, _, spectrum in planted_supernovae()}
    plant, write = night.with_supernova, night.Sample.write

    def planting(sample, spectrum, share):
        return replace(plant(sample, spectrum, share), planted=names[spectrum.tobytes()])

    def writing(sample, path, serial):
        if isinstance(sample.planted, str):
            files[sample.planted].append(path.name)
        write(sample, path, serial)

    with patch.object(night, "with_supernova", planting), patch.object(night.Sample, "write", writing):
        night.make(folder, seed)
    return files
