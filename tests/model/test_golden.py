"""Varied spectra with their results: simulated ones by a stored model of format 2, and real ones by the starter.

The stored model is never made again: it is also the sample that every later release must open. After a change that is
meant to move the results, `python -m tests.model.test_golden` writes them anew, and the diff shows what moved.
"""

import ast
import json
import sys
from dataclasses import replace
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from broker import load_model, planting
from broker.detect.accounts import contest, proposals
from broker.model import accounts, evidence, judge, readings
from broker.model.store.starter import starter_model
from broker.records.assessment import Verdict
from broker.spectra.simulate import simulate
from tests.rig import changes, real
from tests.rig.groups import changed

FOLDER = Path(__file__).with_name("golden")
EXPECTED = FOLDER / "expected.json"
SWITCHED_OFF = {
    accounts: {
        **{"STILL_NOVEL": 0, "SETTLED": 1, "BY_CHANCE": 0, "ALSO_THERE": 0, "BESIDE": 0},
        **{"ROUGHNESS": 0, "WORTH_NAMING": 0, "DOUBTED": 0, "LEAST_CONFIDENCE": 0, "ODD_STARS": {}},
    },
    contest: {
        **{"NOISE": 1, "MOST_TAKEN": 0.99, "UNNAMED_CREDIT": 1, "WORTH_REFITTING": 0, "NEARBY": 0, "SMOOTH": 1},
        **{"FEATURE_ERROR": 0, "LEVEL_ERRORS": dict.fromkeys(contest.LEVEL_ERRORS, 0)},
    },
    proposals: {"CHANCE": 1, "COMPANIONS": 0, "BEYOND_THE_STARS": 0, "SEEN": 0},
    evidence: {
        **{"LIKELY": 0, "NO_GUESS": 0, "PLAIN_LINES": 0, "TRANSIENT_SHARE": 1, "DEEP_ENOUGH": 0, "SELDOM_UNFIT": 1e9},
        **{"EJECTA": 0, "SAME_REDSHIFT": {False: 0, True: 0}},
    },
    readings: {"BLURS": ()},
    judge: {"LEAST_LEFT": 0, "MAIN_SHARE": 0, "RIM": 0, "LOCAL": 0, "DISTORTING": 0},
}
NO_SETTINGS = {"BUILT_IN_NAMES", "ONE_FEATURE", "A_COLOUR"}


def simulated():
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


def observed():
    rng, hosts, quasars = np.random.default_rng(0), real.unseen("galaxy", 64), real.unseen("quasar", 12)
    yield from real.made_odd(hosts[:48])
    yield from (planting.noisier(s, 6, rng) for s in real.made_odd(hosts[16:], seed=1))
    yield from real.made_odd(real.made_odd(hosts[:21], seed=2)[5:], seed=3)
    yield from (change(s, rng) for s, change in zip(hosts, changes.FAULTS * 2, strict=False))
    yield from (changes.wide_hit(real.with_rim(s), rng) for s in hosts[:4])
    yield from changed(hosts[:2], spectral_class="SKY") + changed(hosts[:1], ivar=0 * hosts[0].ivar)
    yield from changed(real.sdss("sky", 3), spectral_class="GALAXY")
    yield from changed(hosts[:4] + quasars + real.unseen("star", 3), **real.NOTHING_DECLARED)
    yield from changed(real.unseen("star", 3) + quasars[:3], spectral_class="GALAXY")
    yield from (planting.wrong_redshift(s, rng) for s in quasars)
    yield from (planting.bump(s, 1, rng) for s in quasars[:6])
    yield from real.spread(real.odd_stars("white_dwarf"), 6) + real.odd_stars("carbon_star")[:4]
    yield from (real.with_coronal_lines(s, height=0) for s in real.sdss("galaxy", 8, real.is_a_starburst))
    for kind in ("Ia", "II", "Ibc", "SLSN", "TDE"):
        yield from (spectra := real.transients(kind, 4))
        yield from changed(spectra[:2], redshift=None) + changed(spectra[2:3], redshift=2.2, spectral_class="QSO")
    for survey in ("DESI", "GAMA", "LAMOST"):
        yield from (spectra := real.spread(real.surveyed(survey), 8))
        yield from changed(spectra[:4], **real.NOTHING_DECLARED)
    yield from (planting.through_instrument(s, rng) for s in real.made_odd(hosts[:16], seed=4))


def simulated_marginal():
    """These and the next are judged at an alert rate of 1, so that even the faintest thing gets an account."""
    rng, hosts = np.random.default_rng(0), list(simulate(12, seed=60, snr=10))
    for s in hosts[:3]:
        yield changes.plus(s, changes.noise(s) * real.lines(s, {5304.3: 2, 6088.7: 2.5, 6376.3: 2.5, 5450: 3.5}))
        flux = np.where(changes.rest(s) > 5800, rng.normal(0, changes.noise(s), len(s.flux)), s.flux)
        yield s.model_copy(update={"flux": flux, "ivar": s.ivar * (changes.rest(s) > 5000)})
    of_rare_families = itemgetter(5, 14, 20)(list(simulate(300, seed=61, snr=10)))
    yield from (changes.times(s, np.where(abs(s.wavelength - 5200) < 60, 0.3, 1)) for s in of_rare_families)


def marginal():
    rng, hosts = np.random.default_rng(1), real.unseen("galaxy", 20)
    yield from hosts[:6]
    yield from (real.with_second_galaxy(s, rng, 0.001) for s in hosts[:4])
    yield from changed(real.sdss("seyfert1", 6), spectral_class="GALAXY")
    yield from (s.model_copy(update={"redshift": 1.012 * (1 + s.redshift) - 1}) for s in real.unseen("quasar", 8))
    for s in hosts[:6]:
        yield changes.wide_hit(planting.unexplained_line(real.with_rim(s), 6 / planting.signal_to_noise(s), rng), rng)
    yield from changed([real.coarse_on_fine_pixels(s, rng) for s in hosts[:3]], survey="NEW", spectral_class="GALAXY")


@cache
def cases():
    """Each spectrum with the model and the alert rate that judge it."""
    stored, starter = load_model(FOLDER), starter_model()
    judged = [(stored, simulated(), None), (stored, simulated_marginal(), 1)]
    judged += [(starter, observed(), None), (starter, marginal(), 1)]
    return [(model, spectrum, rate) for model, spectra, rate in judged for spectrum in spectra]


def result(model, spectrum, rate):
    (found,) = model.assess([spectrum], rate)
    match = found.match.model_dump(exclude_none=True) if found.match else {}
    features = found.explanation.features if found.explanation else []
    marked = [name for name, _ in found.explanation.preview.lines] if found.explanation else []
    words = [found.verdict, found.looks_like, found.population, found.kind, found.cluster, *found.flags]
    words += [value if isinstance(value, str) else name for name, value in match.items()]
    numbers = [np.log(found.p_value or 1), np.log(found.fisher_score or 1), found.snr, found.coverage]
    numbers += [10 * value for value in match.values() if not isinstance(value, str)]
    numbers += [value for each in features for value in (each.rest[0] / 100, each.strength)]
    return {
        "words": [*words, *(f"{each.sign} {each.line}" for each in features), " ".join(marked)],
        "numbers": [round(float(number or 0), 3) for number in numbers],
    }


def expected():
    return json.loads(EXPECTED.read_text("utf-8"))


def differing(cases):
    for n, (case, kept) in enumerate(zip(cases, expected(), strict=True)):
        found = result(*case)
        if found["words"] != kept["words"] or found["numbers"] != pytest.approx(kept["numbers"], rel=0.01, abs=0.11):
            yield n, found


def test_the_results_have_not_moved():
    assert list(differing(cases())) == []


def test_they_hold_every_verdict_and_every_name(starter):
    assert {each["words"][0] for each in expected()} == set(get_args(Verdict))
    assert {each["words"][1] for each in expected()} == {None, *starter.phenomena_names}


@pytest.mark.parametrize("setting", ["mask_artefacts", "fit_velocity"])
def test_switching_a_step_off_would_be_noticed(setting):
    model = load_model(FOLDER)
    (name, own), *_ = model.populations.items()
    settings = own.preprocessing.model_copy(update={setting: False})
    old = own.misfit.examiner
    misfit = replace(own.misfit, examiner=type(old)(old.misfit, old.lines, settings, old.known, old.search_model))
    model = replace(model, populations=model.populations | {name: replace(own, preprocessing=settings, misfit=misfit)})
    assert next(differing([(model, *rest) for _, *rest in cases()]))[0] < len(list(simulated()))


@pytest.mark.parametrize("module", SWITCHED_OFF, ids=lambda module: module.__name__)
def test_every_constant_of_the_judge_has_a_switch(module):
    statements = [each for each in ast.parse(Path(module.__file__).read_text("utf-8")).body if type(each) is ast.Assign]
    names = {node.id for each in statements for node in ast.walk(each.targets[0]) if isinstance(node, ast.Name)}
    assert {name for name in names if name.isupper() and name[0] != "_"} - NO_SETTINGS == set(SWITCHED_OFF[module])


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for constants in SWITCHED_OFF.values() for name in constants])
def test_switching_a_constant_off_would_be_noticed(monkeypatch, name):
    def everywhere(home, name, value):
        usual = getattr(home, name)
        for module in [each for key, each in sys.modules.items() if key.startswith("broker.")]:
            if vars(module).get(name) is usual:
                monkeypatch.setattr(module, name, value)

    judged = cases()
    (home,) = (module for module, constants in SWITCHED_OFF.items() if name in constants)
    everywhere(home, name, SWITCHED_OFF[home][name])
    if name == "NOISE":  # Compiled code holds a copy of it.
        everywhere(contest, "leftover", contest.leftover.function)
    assert next(differing(judged), None)


if __name__ == "__main__":
    rows = (json.dumps(result(*case), ensure_ascii=False) for case in cases())
    EXPECTED.write_text("[\n" + ",\n".join(rows) + "\n]\n", "utf-8")
