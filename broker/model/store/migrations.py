"""Bring the manifest and arrays of an earlier model format to the present one, a format at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from broker.detect.phenomena.definitions import PROVIDED, SUPERNOVAE
from broker.detect.phenomena.library import library_arrays, shipped_library
from broker.model.manifest import FORMAT_VERSION
from broker.model.store.arrays import Arrays
from broker.spectra.classes import GALAXY, class_name, population_name
from broker.spectra.lines import GALAXY_LINES

Stored = tuple[dict[str, Any], Arrays]
USUAL_TAIL = Path(__file__).parents[1] / "starter" / "supernova_tail.npz"
"""Of the supernova search among the starter model's galaxies. models/build_starter.py writes it."""

_STATISTICS_IN_1 = (
    *("emission", "clear_emission", "medium_feature", "absorption"),
    *("absorption_system", "broad_feature", "continuum_misfit", "extreme_continuum"),
)
_CONDITIONS_IN_1 = ("depth", "coverage", "roughness", "emission")
_TAIL_GROWTH_IN_1 = 0.35
# The masks under misfit.model.split and misfit.statistics are not here, because they follow from the line list.
_RENAMED_IN_2 = {
    "template": "template",
    "fisher.": "mixture.",
    "rare_tail.": "rare.tail.",
    "partial_tail.": "rare.partial.",
    "misfit.model.lines.": "line_basis.",
    "misfit.model.shape.": "continuum_basis.",
    "misfit.model.shape_scatter": "continuum_scatter",
    "misfit.model.narrow.": "slack.narrow.",
    "misfit.model.medium.": "slack.medium.",
    "misfit.model.broad.": "slack.broad.",
    "misfit.combiner.": "general.combiner.",
    "misfit.tail.": "general.tail.",
    "misfit.reference.": "reference.",
}
_FAIR_SHARE = 0.1  # of a format-1 training set, or 50 spectra, makes a survey familiar


def migrate(manifest: dict[str, Any], arrays: Arrays) -> Stored:
    """The manifest keeps its `format_version`, to say how it is stored. With no arrays, only it is migrated."""
    for version in range(manifest["format_version"], FORMAT_VERSION):
        manifest, arrays = _STEPS[version](manifest, arrays)
    return manifest, arrays


def _from_1(manifest: dict[str, Any], arrays: Arrays) -> Stored:
    """Format 1 held one population, with a galaxy's line list whatever its class."""
    recipe, training = manifest["recipe"], manifest["training"]
    enough = min(_FAIR_SHARE * training["spectra"], 50)
    surveys = {name: count for name, count in training["surveys"].items() if count >= enough}
    classes = list(dict.fromkeys(class_name(each) or GALAXY for each in recipe["selection"]["classes"]))
    name = population_name(next(iter(surveys)) if len(surveys) == 1 else "", classes[0])
    general = {
        "share": 1 - recipe["rare_share"],
        "statistics": _STATISTICS_IN_1,
        "conditions": _CONDITIONS_IN_1,
    }
    population = {
        "name": name,
        "classes": classes,
        "grid": recipe["preprocessing"]["grid"],
        "min_snr": recipe["preprocessing"]["min_snr"],
        "lines": GALAXY_LINES,
        "training": training | {"surveys": surveys},
        "general_test": general if general["share"] else None,
    } | {key: manifest[key] for key in ("components", "calibration", "clusters")}
    renamed = {
        f"{name}/{new}{key.removeprefix(old)}": array
        for key, array in arrays.items()
        for old, new in _RENAMED_IN_2.items()
        if key.startswith(old)
    }
    if arrays and general["share"]:
        renamed[f"{name}/general.combiner.growth"] = np.array(_TAIL_GROWTH_IN_1)
    # It was calibrated without searches, so the phenomena only name its alerts.
    phenomena = [each.model_dump() | {"share": 0, "weight": 0} for each in PROVIDED]
    renamed |= library_arrays(shipped_library()) if arrays else {}
    return manifest | {
        "recipe": recipe | {"populations": []},
        "populations": [population],
        "phenomena": phenomena,
    }, renamed


def _from_2(manifest: dict[str, Any], arrays: Arrays) -> Stored:
    """Format 2 weighed supernovae by hand-set odds. Its search keeps its hosts, and takes the learnt odds' usual tail.

    The provided phenomena are brought up to date for naming, and each keeps the part that it had in the tests.
    """
    recipe = manifest["recipe"]
    parts = {(each["name"], each["label"], each["spectra"]): each for each in manifest["phenomena"]}
    own = {each["name"] for each in recipe.get("phenomena", ())}
    phenomena = [
        each.model_dump() | {key: parts[each.name, each.label, each.spectra][key] for key in ("share", "weight")}
        for each in PROVIDED
        if each.name not in own
    ] + [each for each in manifest["phenomena"] if each["name"] in own]
    learnt = [f"/search.{each['name']}.tail." for each in phenomena if each["spectra"] == SUPERNOVAE]
    with np.load(USUAL_TAIL, allow_pickle=False) as usual:
        tails = {name: usual[name.rpartition(".")[2]] for name in arrays if any(each in name for each in learnt)}
    populations = [each | {"rare_share": recipe["rare_share"]} for each in manifest["populations"]]
    return manifest | {"phenomena": phenomena, "populations": populations}, {**arrays, **tails}


_STEPS: dict[int, Callable[[dict[str, Any], Arrays], Stored]] = {1: _from_1, 2: _from_2}
