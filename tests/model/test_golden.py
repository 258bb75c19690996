"""Fifty varied spectra, judged by a stored model of format 2.

The model is never made again: it is also the sample that every later release must open. After a change that is meant
to move the results, `python -m tests.model.test_golden` writes them anew, and the diff shows what moved.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from broker import load_model
from broker.spectra.simulate import simulate
from tests.rig import changes

FOLDER = Path(__file__).with_name("golden")
EXPECTED = FOLDER / "expected.json"


def spectra():
    rng, hosts = np.random.default_rng(0), simulate(99, seed=50, snr=30)
    yield from (change(next(hosts), rng) for change in changes.FAULTS + changes.NOVELTIES)
    yield from simulate(8, seed=51, novelties=8)
    yield from (next(simulate(1, 52 + n, snr=snr)) for n, snr in enumerate((0.3, 2, 5, 60)))
    yield from simulate(5, seed=53, novelties=2, spectral_class="QSO")
    declared = [{"redshift": None}, {"survey": "LAMOST"}, {"spectral_class": "STAR"}, {"spectral_class": "AGN"}]
    declared += [{"spectral_class": None}, {"flux_calibrated": False}, {"noise_estimated": True}]
    yield from (next(hosts).model_copy(update=fields) for fields in declared)
    for error, warning in ((0.0005, 0), (0.03, 0), (0.03, 4)):
        host = next(hosts)
        yield host.model_copy(update={"redshift": host.redshift + error, "redshift_warning": warning})


def judged(model):
    return [
        {
            "words": [each.verdict, each.population, each.kind, each.looks_like, each.cluster, *each.flags]
            + [f"{f.sign} {f.line}" for f in (each.explanation.features if each.explanation else [])],
            "numbers": [round(number or 0, 3) for number in _numbers(each)],
        }
        for each in model.assess(spectra())
    ]


def _numbers(found):
    logarithms = (np.log(value or 1) for value in (found.p_value, found.fisher_score))
    features = found.explanation.features if found.explanation else []
    return [
        *logarithms,
        found.snr,
        found.coverage,
        *(value for f in features for value in (f.rest[0] / 100, f.strength)),
    ]


def differing(model):
    expected = json.loads(EXPECTED.read_text("utf-8"))
    return [
        (n, found)
        for n, (found, kept) in enumerate(zip(judged(model), expected, strict=True))
        if found["words"] != kept["words"] or found["numbers"] != pytest.approx(kept["numbers"], rel=0.01, abs=0.11)
    ]


def test_the_results_have_not_moved():
    assert len(list(spectra())) == 50
    assert differing(load_model(FOLDER)) == []


@pytest.mark.parametrize(("setting", "least"), [("mask_artefacts", 12), ("fit_velocity", 1)])
def test_switching_a_step_off_would_be_noticed(setting, least):
    model = load_model(FOLDER)
    recipe = model.manifest.recipe
    recipe = recipe.model_copy(update={"preprocessing": recipe.preprocessing.model_copy(update={setting: False})})
    populations = {name: replace(each, recipe=recipe) for name, each in model.populations.items()}
    assert len(differing(replace(model, populations=populations))) >= least


if __name__ == "__main__":
    rows = (json.dumps(row, ensure_ascii=False) for row in judged(load_model(FOLDER)))
    EXPECTED.write_text("[\n" + ",\n".join(rows) + "\n]\n", "utf-8")
