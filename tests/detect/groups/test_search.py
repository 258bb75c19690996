"""The group tests, on real galaxies that the model has not seen."""

from dataclasses import fields

import numpy as np
import pytest

from broker import read_spectra
from broker.detect.groups.drift import drift
from broker.detect.groups.sample import Sample
from broker.detect.groups.search import GroupSearch, PopulationTests
from broker.detect.groups.window import StreamWindow
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.records.alert import alert_id
from broker.records.assessment import Flag
from broker.records.embedding import PROFILE, PROFILE_BINS
from broker.spectra.simulate import simulate
from broker.stream.watch import references
from broker.stream.watch.finder import GroupFinder
from tests.parts import shared
from tests.rig.groups import changed, fainter, farther, ids, line, renamed, scaled_arm, shuffled, supernova, watched


def window_of(survey, records):
    finder = GroupFinder(Registry(survey.registry), lambda _: None)
    for record in records:
        if record.embedding:
            finder.add(record)
    return finder.monitors["science"].recent.window()


def population_tests(survey):
    return next(iter(references.tests_of(survey.model).values()))


def only(alerts, kind, group):
    """The one alert, which must be about this group."""
    assert [alert.kind for alert in alerts] == [kind]
    listed = ids(alerts[0].group.members)
    assert len(listed & ids(group)) >= max(0.6 * len(group), 0.7 * len(listed))
    return alerts[0]


@pytest.mark.parametrize("seed", range(3))
def test_finds_supernova_hosts(survey, seed):
    records, hosts = survey.planted(supernova, seed=seed)
    alert = only(watched(survey.registry, records), "emerging", hosts)
    listed = ids(alert.group.members)
    assert alert.p_value <= 1e-5
    assert alert.spectrum_id in ids(hosts)
    assert "rest frame" in alert.group.shared
    novel = [each for each in records if each.verdict == "novel" and each.spectrum_id in listed]
    assert set(alert.group.alert_ids) == {alert_id(each.spectrum_id, each.model_version) for each in novel}


@pytest.mark.parametrize("wavelength", [4600, 5420, 7000])
def test_finds_a_line_too_weak_to_alert_alone(survey, wavelength):
    records, group = survey.planted(line(wavelength, 3.5))
    assert np.mean([each.verdict == "novel" for each in group]) < 0.5
    (feature,) = only(watched(survey.registry, records), "emerging", group).features
    assert feature.rest[0] < wavelength < feature.rest[1]
    assert feature.sign == "excess"


@pytest.mark.parametrize(
    "change", [line(6100, -4), line(5600, 3, 500), line(5400, 3, 3000)], ids=["dip", "blend", "bump"]
)
def test_finds_other_kinds(survey, change):
    records, group = survey.planted(change)
    only(watched(survey.registry, records), "emerging", group)


def test_finds_the_papers_kind_a_tight_knot_of_ordinary_spectra(survey):
    bright = [n for n, each in enumerate(survey.records) if not each.flags and each.snr > 55]
    found = 0
    for n in bright[:20]:
        rng = np.random.default_rng(0)
        twins = renamed(survey.model.assess(fainter(survey.spectra[n], rng, 2) for _ in range(25)), "twin")
        if alerts := watched(survey.registry, shuffled(survey.records + changed(twins, exposure_id=None))):
            assert "same continuum and lines" in only(alerts, "emerging", twins).summary
            found += 1
    assert found >= 10


@pytest.mark.parametrize(("sigmas", "kinds"), [(2, []), (4, ["emerging"])])
def test_a_shared_profile_must_be_large_enough_to_see(survey, sigmas, kinds):
    records = shuffled(survey.records)
    for n in range(0, 1000, 40):
        embedding = np.array(records[n].embedding)
        embedding[PROFILE] = sigmas * np.sin(np.arange(PROFILE_BINS)) + 0.1 * embedding[PROFILE]
        records[n] = records[n].model_copy(update={"embedding": embedding.tolist()})
    assert [alert.kind for alert in watched(survey.registry, records)] == kinds


def test_a_faint_stream_is_still_watched(survey):
    weak = line(5420, 4)
    records, group = survey.planted(lambda each, rng: weak(fainter(each, rng), rng), among=survey.all(fainter))
    only(watched(survey.registry, records), "emerging", group)


def test_is_silent_in_plate_order_and_in_any_other(survey):
    for order in (survey.records, *(shuffled(survey.records, seed) for seed in range(5))):
        assert watched(survey.registry, order) == []


@pytest.mark.parametrize(("change", "quantity"), [(fainter, "snr"), (farther, "redshift"), (None, "cluster")])
def test_a_shift_of_the_stream_is_drift_and_no_group(survey, change, quantity):
    shifted = survey.all(change) if change else sorted(survey.records, key=lambda each: each.cluster or 0)[:300]
    assert watched(survey.registry, shifted) == []
    if change:
        for count in 40, 1000:
            assert watched(survey.registry, survey.records + renamed(shifted[:count], "later")) == []
    reference = population_tests(survey).reference
    assert drift(reference, window_of(survey, shifted))[quantity] > 0.3
    assert max(drift(reference, window_of(survey, survey.records)).values()) < 0.1


def test_false_groups_are_rare_by_simulation(survey):
    """The real galaxies are dealt anew into a reference and a stream, until 100,000 have been streamed."""
    unseen, grid = window_of(survey, survey.records), population_tests(survey).grid
    unseen = Sample(**{field.name: getattr(unseen, field.name) for field in fields(Sample)})
    pool, rng, false = Sample.join([population_tests(survey).reference, unseen]), np.random.default_rng(0), 0
    rows = np.arange(1000)
    plain = dict.fromkeys(("survey", "exposure", "population"), 0 * rows) | {"wrong_redshift": rows < 0}
    for _ in range(100):
        dealt = pool[rng.permutation(len(pool))]
        search = GroupSearch({0: PopulationTests(dealt[1000:], grid, population_tests(survey).lines)})
        window = StreamWindow(**vars(dealt[:1000]), **plain, serial=rows, p_value=rng.random(1000))
        false += any(search(window[:end], range(end - 500, end)) for end in (500, 750, 1000))
    assert false <= 1


@pytest.mark.parametrize(
    "change", [line(5100, 5, observed=True), line(5000, 5, 2000, observed=True)], ids=["line", "bump"]
)
def test_an_observed_wavelength_is_the_instrument(survey, change):
    records, group = survey.planted(change, count=40)
    notice = only(watched(survey.registry, records), "instrument", group)
    assert "observed frame" in notice.summary


def test_a_group_from_one_exposure_is_the_instrument(survey):
    records, hosts = survey.planted(supernova)
    records = [each for each in records if each not in hosts] + changed(hosts, exposure_id="plate")
    assert only(watched(survey.registry, shuffled(records)), "instrument", hosts).group.exposure_id == "plate"


@pytest.mark.parametrize("exposure", [None, "the only one"])
def test_an_exposure_that_the_whole_window_shares_means_nothing(survey, exposure):
    records, hosts = survey.planted(supernova)
    only(watched(survey.registry, changed(records, exposure_id=exposure, object_id=None)), "emerging", hosts)


def test_spectra_that_name_no_exposure_do_not_share_one(survey):
    records, hosts = survey.planted(supernova)
    records = [each for each in records if each not in hosts] + changed(hosts, exposure_id=None)
    only(watched(survey.registry, records), "emerging", hosts)


def test_a_flag_does_not_explain_what_moves_with_redshift(registry, model):
    records = model.assess(simulate(640, seed=10, novelties=60, kinds=["supernova"]))
    flagged = [each.model_copy(update={"flags": [Flag.DROPOUT]}) if each.metadata else each for each in records]
    only(watched(registry, flagged), "emerging", [each for each in records if each.metadata])


def test_a_cluster_of_galaxies_that_the_model_never_saw_is_no_group(survey, tmp_path):
    """Perseus, on two plates: alike, reddened, and at one redshift."""
    perseus = [
        each for each in read_spectra(shared("data/sdss/galaxies")) if each.exposure_id[:5] in ("1665-", "1666-")
    ]
    others = [each for each in survey.spectra if each.spectrum_id not in ids(perseus)]
    Registry(tmp_path).add(train(others[::2]))
    assert len(perseus) > 80
    assert watched(tmp_path, Registry(tmp_path).load().assess(others[1::2] + perseus)) == []


def test_a_family_that_goes_on_through_large_exposures_is_a_discovery(registry, model):
    records = model.assess([*simulate(2000, seed=7), *simulate(2000, seed=8, novelties=50, kinds=["supernova"])])
    assert [alert.kind for alert in watched(registry, records)] == ["emerging"]


@pytest.mark.parametrize("fault", [scaled_arm(5950), scaled_arm(7000, 150)], ids=["at the join", "elsewhere"])
def test_one_arm_scaled_in_500_fibres_is_one_notice(survey, fault):
    storm = changed(
        renamed(survey.model.assess(fault(each, None) for each in survey.spectra[::2][:500]), "fibre"),
        exposure_id="bad",
    )
    before, after = survey.records[:500], survey.records[500:]
    alerted = {alert_id(each.spectrum_id, each.model_version) for each in storm if each.verdict == "novel"}
    for stream in storm, before + storm + after, shuffled(before + storm + after):
        (notice,) = watched(survey.registry, stream)
        assert (notice.kind, notice.group.exposure_id) == ("instrument", "bad")
        assert len(alerted - set(notice.blamed_ids)) <= 0.05 * len(alerted) + 1
        assert len(notice.model_dump_json().encode()) < 30_000
    nameless = watched(survey.registry, changed(before + storm + after, exposure_id=None))
    assert [alert.kind for alert in nameless] == ["instrument"]


def test_a_fault_in_a_tenth_of_a_large_exposure_is_one_notice(registry, model):
    fault = scaled_arm(5950)
    records = model.assess(each if n % 10 else fault(each, None) for n, each in enumerate(simulate(3000, seed=9)))
    (notice,) = watched(registry, changed(records, exposure_id="tile"))
    assert notice.kind == "instrument"
    assert notice.group.size > 250
