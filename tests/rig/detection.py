"""Measure detection on real galaxies: on the yardstick through the command line, and cross-fitted in process."""

import csv
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from broker import read_spectra
from broker.model.training.trainer import train
from tests.parts import run, shared
from tests.rig import changes
from tests.rig.night import graded, trained, yardstick_module

FOLDS = 3
PLANTED = 50  # of each kind, in each fold


def yardstick(folder, seed):
    """The yardstick's figures for a model of default settings, with those of the far tail and of explanations."""
    challenge, lines = yardstick_module("challenge"), folder / "scores.jsonl"
    challenge.make(folder, seed)
    options = *trained(folder, folder / "train"), "--alert-rate", 0.02
    figures = graded(challenge, folder, *options)
    run("score", folder / "stream", "--output", lines, *options)
    rows = {Path(row["source"]).name: row for row in map(json.loads, lines.read_text().splitlines())}
    far, located = defaultdict(list), []
    for truth in challenge.read_rows(folder / "truth.csv"):
        row = rows[truth["file"]]
        far[truth["role"], truth["kind"]].append(row["verdict"] == "novel" and row["p_value"] <= 0.002)
        if truth["kind"] == "unknown_line" and row["verdict"] == "novel":
            first, last = row["features"][0]["rest"]
            located.append(first <= float(truth["planted"]) <= last)
    return figures | {
        "recall_at_p_0.002": np.mean([np.mean(caught) for (role, _), caught in far.items() if role == "novelty"]),
        "clean_below_p_0.002": np.mean(far["clean", "clean"]),
        "line_located": np.mean(located),
    }


def cross_fitted():
    """Assessments at alert rate 0.02, by case, each from a model that saw no spectrum of that object."""
    sdss = shared("data/sdss")
    with (sdss / "catalog.csv").open(newline="") as file:
        catalog = list(csv.DictReader(file))
    groups = defaultdict(list)
    for row in catalog:
        (spectrum,) = read_spectra(sdss / row["file"])
        groups[row["group"]].append((int(row["object"]) % FOLDS, spectrum))
    rng, found = np.random.default_rng(0), defaultdict(list)
    for fold in range(FOLDS):
        model = train(spectrum for own, spectrum in groups["galaxy"] if own != fold)
        unseen = [spectrum for own, spectrum in groups["galaxy"] if own == fold]
        cases = {"clean": unseen}
        for change in (changes.noise_tripled, changes.red_masked):
            cases[change.__name__] = [change(spectrum, rng) for spectrum in unseen]
        for change in changes.NOVELTIES + changes.FAULTS:
            cases[change.__name__] = [change(unseen[i], rng) for i in rng.choice(len(unseen), PLANTED, replace=False)]
        cases["distant"] = [spectrum for _, spectrum in groups["distant_galaxy"]]
        cases["sky"] = [s.model_copy(update={"spectral_class": None, "redshift": 0.03}) for _, s in groups["sky"]]
        for name, spectra in cases.items():
            found[name] += model.assess(spectra, alert_rate=0.02)
    return found


def alerted(assessments):
    return np.mean([each.verdict == "novel" for each in assessments])


def below(assessments, p_value):
    return np.mean([each.p_value <= p_value for each in assessments if each.p_value is not None])


def honesty(found):
    """The share of ordinary galaxies at p ≤ 0.05, in each circumstance."""
    thirds = np.array_split(np.argsort([each.snr for each in found["clean"]]), 3)
    cases = {name: found[name] for name in ("clean", "noise_tripled", "red_masked")}
    for name, third in zip(("lowest", "middle", "highest"), thirds, strict=True):
        cases[f"{name} third of S/N"] = [found["clean"][i] for i in third]
    return {name: below(assessments, 0.05) for name, assessments in cases.items()}
