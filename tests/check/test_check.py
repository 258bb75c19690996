from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from broker.check import report
from broker.check.measure import check
from broker.check.sampling import sample_files, sample_topic
from broker.check.verdict import interval
from broker.model.fitness import fingerprint
from broker.model.recipe import Recipe
from broker.model.training.trainer import train
from broker.records.wire import decode, encode
from broker.spectra.readers.options import ReadOptions
from broker.spectra.simulate import simulate
from broker.stream.kafka.history import TopicRange
from tests.rig.files import write_specs
from tests.rig.groups import changed
from tests.rig.service import send
from tests.rig.spoilt import blinded, rippled

NIGHT = list(simulate(600, seed=60))


def test_a_good_model_is_fit_in_spite_of_real_oddities(model):
    found = check(model, simulate(1000, seed=61, novelties=50), plantings=600)
    (galaxies,) = found.populations
    assert (found.verdict, found.reasons) == ("fit", [])
    assert galaxies.honesty[0].alerts >= 45
    for by in ("snr", "redshift"):
        assert sum(band.spectra for band in galaxies.honesty if band.by == by) == galaxies.judged
        assert sum(row.planted for row in galaxies.completeness if row.by == by) == sum(
            row.planted for row in galaxies.completeness if row.by == "all"
        )
    faintest, *_, brightest = (r for r in galaxies.completeness if (r.phenomenon, r.by) == ("supernova", "all"))
    assert faintest.named / faintest.planted + 0.3 < brightest.named / brightest.planted
    supernovae = next(each for each in galaxies.names if each.name == "supernova")
    assert supernovae.false_per_100k < 100 * supernovae.alerts < supernovae.at_most_per_100k


def test_one_alert_in_a_population_of_one_is_no_excess_and_each_reason_to_set_aside_has_a_line(model):
    odd = changed(list(simulate(1, seed=63, novelties=1)), survey="other")
    aside = [*changed(NIGHT[:2], spectral_class="SKY"), *changed(NIGHT[:1], resolution=10)]
    said = "\n".join(report.lines(check(model, [*NIGHT[:150], *odd, *aside], plantings=0), "it"))
    assert said.startswith("Fit")
    assert "100.0% (2.5 to 100.0)" in said
    assert "more than promised" not in said
    assert "(none), 2: declared SKY" in said
    assert "(none), 1: too coarse" in said


def test_each_bad_model_is_unfit_for_its_own_reason(model):
    def reasons(judge, spectra):
        return " ".join(check(judge, spectra, plantings=600).reasons)

    assert "no population for 100%" in reasons(model, changed(NIGHT[:200], survey="other"))
    assert "simulated-galaxy" in reasons(model, map(rippled, NIGHT[:200]))
    assert "is blind" in reasons(blinded(model), NIGHT)
    assert "too high" in reasons(blinded(model), NIGHT)
    assert "sets aside 100%" in reasons(model, simulate(50, snr=0.1))


def test_training_spectra_are_recognised_under_other_names_and_prove_nothing(model):
    again = [each.model_copy(update={"spectrum_id": "x", "object_id": None}) for each in simulate(300, seed=1234)]
    found = check(model, again + NIGHT[:40], plantings=0)
    assert (found.verdict, found.populations[0].honesty[0].spectra) == ("too_few", 40)
    assert "besides the 300 that the model was trained on" in found.reasons[0]


def test_a_fingerprint_survives_the_wire_and_another_unit():
    prints = list(map(fingerprint, NIGHT))
    assert len(set(prints)) == len(NIGHT)
    assert prints == [fingerprint(decode(encode(each))) for each in NIGHT]
    assert prints == [fingerprint(each.model_copy(update={"flux": each.flux * 1e-17})) for each in NIGHT]


def test_a_recipes_phenomenon_is_planted_and_named():
    own = {"name": "comb", "lines": [("a", 4500), ("b", 5450), ("c", 7050)]}
    found = check(train(simulate(200, seed=62), Recipe(phenomena=[own])), NIGHT[:150], plantings=600)
    *_, brightest = (r for r in found.populations[0].completeness if (r.phenomenon, r.by) == ("comb", "all"))
    assert brightest.named >= 0.7 * brightest.planted > 0


def test_losing_most_marked_spectra_is_unfit_and_their_names_stay_text(model):
    marked = {each.spectrum_id: each for each in simulate(2, seed=63, novelties=2)} | {"<script>": None}
    assert check(model, NIGHT[:150], plantings=0, marked=marked).verdict == "fit"
    found = check(model, NIGHT[:150], plantings=0, marked=marked | {each.spectrum_id: each for each in NIGHT[:3]})
    assert found.reasons == ["3 of the 5 spectra that were marked interesting no longer alert"]
    assert "&lt;script&gt;" in report.page(found, "a model")


@given(st.integers(1, 500), st.floats(0, 1))
def test_intervals_are_clopper_and_pearsons(total, share):
    count = round(share * total)
    assert interval(count, total) == pytest.approx(binomtest(count, total).proportion_ci(), abs=1e-6)


def test_a_sample_comes_from_all_over_the_files_and_the_topic(tmp_path, kafka):
    write_specs(tmp_path, NIGHT[:200])
    fibers = [each.fiber for each in sample_files([tmp_path], ReadOptions(), 60, seed=0)]
    assert len(set(fibers)) == 60
    assert np.histogram(fibers, 4, (0, 200))[0].min() >= 8
    send(kafka, NIGHT)
    fibers = [each.fiber for each in sample_topic(TopicRange(kafka), 150)]
    assert len(set(fibers)) == len(fibers) == pytest.approx(150, rel=0.2)
    assert np.histogram(fibers, 4, (0, 600))[0].min() >= 20
    assert len(list(islice(sample_topic(TopicRange(kafka), 1000), 1000))) == len(NIGHT)
