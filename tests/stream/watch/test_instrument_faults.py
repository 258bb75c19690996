"""Faults of a whole stream, of exposures and of fibres: each is one notice, which marks the alerts that it explains."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from broker.model.store.registry import Registry
from broker.records.alert import Alert
from broker.records.notices import NoticeIndex
from broker.spectra.simulate import simulate
from broker.stream.watch.announcements import Announcements
from broker.stream.watch.finder import GroupFinder
from tests.rig.groups import (
    changed,
    ids,
    in_exposures,
    line,
    misplaced,
    renamed,
    scaled_arm,
    shuffled,
    wandering_bump,
    without_units,
)

DUSK = datetime(2026, 3, 1, tzinfo=UTC)


class Night:
    """Records written a second apart, and what `watch` makes of them."""

    def __init__(self, registry, records, seconds_apart=1):
        self.registry, self.records, self.notices = Registry(registry), records, []
        self.times = {each.spectrum_id: DUSK + timedelta(seconds=n * seconds_apart) for n, each in enumerate(records)}

    def watch(self, start=0, pause_every=None, **options):
        """One run, which knows what earlier ones announced. Returns what is new."""
        announcements = Announcements(Alert.model_validate_json(each.model_dump_json()) for each in self.notices)
        finder = GroupFinder(self.registry, announcements.report, **options)
        for count, record in enumerate(self.records[start:], 1):
            finder.add(record, self.times[record.spectrum_id])
            if pause_every and count % pause_every == 0:
                finder.finish()
        finder.finish()
        self.notices += announcements.outbox
        return announcements.outbox

    def marked(self, records):
        """The share of their alerts that a subscriber would see marked."""
        index = NoticeIndex()
        for notice in self.notices:
            index.learn(notice)
        alerts = [Alert.of(each) for each in records if each.verdict == "novel"]
        timed = [each.model_copy(update={"issued_at": self.times[each.spectrum_id]}) for each in alerts]
        return np.mean([index.notice_for(each) is not None for each in timed])


@pytest.fixture(scope="module")
def ordinary(model):
    return model.assess(simulate(2000, seed=51))


@pytest.fixture(scope="module")
def hosts(model):
    return changed(model.assess(simulate(25, seed=52, novelties=25, kinds=["supernova"])), exposure_id=None, fiber=None)


@pytest.fixture(scope="module")
def shifted(model):
    return model.assess(map(misplaced, simulate(1800, seed=53)))


@pytest.fixture(scope="module")
def nameless(shifted):
    """A fault that looks like nothing known."""
    return [
        each.model_copy(update={"looks_like": "unexplained"}) if each.verdict == "novel" else each for each in shifted
    ]


@pytest.fixture(scope="module")
def blank(model):
    return model.assess(map(without_units, simulate(1800, seed=54)))


@pytest.mark.parametrize("size", [600, 30, None])
@pytest.mark.parametrize("before", [0, 1000])
@pytest.mark.parametrize("fault", ["shifted", "blank"])
def test_a_fault_across_the_stream_is_one_notice(registry, ordinary, request, fault, before, size):
    faulty = in_exposures(request.getfixturevalue(fault), size)
    night = Night(registry, ordinary[:before] + faulty)
    (notice,) = night.watch()
    assert (notice.kind, notice.group.exposure_id, notice.group.fiber) == ("instrument", None, None)
    assert 1500 < notice.group.size <= 1805
    assert len(notice.model_dump_json().encode()) < 30_000
    assert ("no_signal" in notice.flags) if fault == "blank" else (night.marked(faulty) == 1)
    assert not before or night.marked(ordinary[: before - 10]) == 0
    assert night.watch() == night.watch(start=before + 1111) == []


def test_on_real_galaxies_too(survey):
    faulty = survey.model.assess(map(misplaced, survey.spectra))
    night = Night(survey.registry, faulty)
    (notice,) = night.watch()
    assert (notice.kind, notice.group.exposure_id, night.marked(faulty)) == ("instrument", None, 1)


@pytest.mark.parametrize("size", [600, 30])
def test_with_a_pause_after_each_exposure_only_the_first_gets_a_notice_of_its_own(registry, ordinary, shifted, size):
    faulty = in_exposures(shifted, size)[: 10 * size]
    night = Night(registry, ordinary[:600] + faulty)
    assert [each.group.exposure_id for each in night.watch(pause_every=size)] == ["exposure0", None]
    assert night.notices[0].group.size <= size
    assert night.notices[0].alert_id != night.notices[1].alert_id
    assert night.marked(faulty) >= 0.97
    assert night.watch() == []


def test_a_fault_longer_than_the_window_is_still_one_notice(registry, shifted):
    night = Night(registry, in_exposures(shifted, 100))
    assert len(night.watch(size=1000)) == 1
    assert night.marked(night.records) >= 0.97


def test_discoveries_after_a_fault_are_not_blamed_on_it(registry, ordinary, nameless, hosts):
    later = shuffled(ordinary[:1000] + changed(hosts, looks_like="unexplained"))
    night = Night(registry, in_exposures(nameless, 600) + ordinary[1000:1300] + later)
    assert [each.kind for each in night.watch()] == ["instrument", "emerging"]
    assert night.marked(later) == 0


def test_a_vague_fault_that_goes_on_for_hours_has_its_notice_renewed(registry, nameless):
    night = Night(registry, in_exposures(nameless, None), seconds_apart=5)
    assert len(night.watch(pause_every=300)) == 2
    assert night.marked(night.records) == 1


def test_wrong_redshifts_in_a_few_spectra_are_no_discovery(registry, ordinary, hosts):
    night = Night(registry, shuffled(ordinary[:1000] + changed(hosts, looks_like="wrong_redshift")))
    (notice,) = night.watch()
    assert (notice.kind, notice.looks_like, notice.group.shared) == ("instrument", "wrong_redshift", "wrong redshifts")


@pytest.mark.parametrize("mixed", [False, True])
def test_bad_exposures_among_good_ones_get_a_notice_each(registry, ordinary, shifted, mixed):
    bad = in_exposures(shifted[:600], 300)
    stream = bad[:300] + ordinary + bad[300:]
    notices = Night(registry, shuffled(stream) if mixed else stream).watch()
    assert sorted(each.group.exposure_id for each in notices) == ["exposure0", "exposure1"]
    assert all(250 < each.group.size <= 300 for each in notices)


def test_a_fault_of_one_survey_spares_the_other(registry, ordinary, shifted):
    others = changed(ordinary, survey="other")
    night = Night(registry, shuffled(in_exposures(shifted[:400], None) + others))
    assert [(each.kind, each.survey) for each in night.watch()] == [("instrument", "simulated")]
    assert night.marked(others) == 0


def test_a_harmless_flag_on_every_spectrum_hides_no_family(registry, ordinary, hosts):
    stream = changed(shuffled(in_exposures(ordinary[:1000], None) + hosts), flags=["dropout"])
    assert sorted(each.kind for each in Night(registry, stream).watch()) == ["emerging", "instrument"]


def test_blank_sky_fibres_are_no_fault(registry, ordinary, blank):
    assert Night(registry, in_exposures(shuffled(ordinary + blank[:700]), 500)).watch() == []


def test_a_line_at_one_observed_wavelength_in_every_spectrum_is_named(registry, model):
    add = line(5100, 12, observed=True)
    night = Night(registry, in_exposures(model.assess(add(each, None) for each in simulate(600, seed=55)), 200))
    (notice,) = night.watch()
    assert notice.group.exposure_id is None
    assert notice.features[0].observed[0] < 5100 < notice.features[0].observed[1]
    assert night.marked(night.records) == 1


def with_fibre(ordinary, faulty, fibres):
    """An exposure for each faulty spectrum, which is in fibre 7."""
    stream = renamed([ordinary[n % len(ordinary)] for n in range(fibres * len(faulty))], "galaxy")
    stream[7::fibres] = faulty
    return in_exposures(stream, fibres)


@pytest.fixture(scope="module")
def bumps(model):
    rng = np.random.default_rng(0)
    return model.assess(wandering_bump(each, rng) for each in simulate(32, seed=56))


@pytest.mark.parametrize("fibres", [20, 60])
@pytest.mark.parametrize("named", [True, False])
def test_a_wandering_bump_in_one_fibre_is_one_notice_even_beyond_the_window(registry, ordinary, bumps, fibres, named):
    stream = with_fibre(ordinary, bumps, fibres)
    night = Night(registry, stream if named else changed(stream, exposure_id=None))
    (notice,) = night.watch(size=1000)
    assert (notice.kind, notice.group.fiber, notice.group.exposure_id) == ("instrument", 7, None)
    assert "fibre 7" in notice.summary
    assert ids(notice.group.members) == ids(each for each in bumps if each.p_value <= 0.01)
    assert (night.marked(stream[7::fibres]), night.marked([each for each in stream if each.fiber != 7])) == (1, 0)
    assert night.watch() == []


def test_a_fibre_that_is_announced_early_has_its_later_alerts_marked(registry, ordinary, bumps):
    night = Night(registry, with_fibre(ordinary, bumps, 20))
    (notice,) = night.watch(pause_every=20)
    assert notice.group.size < 10
    assert night.marked(night.records[7::20]) == 1


def test_what_is_no_fault_of_a_fibre(registry, model, ordinary, bumps):
    one_object = with_fibre(ordinary, changed(bumps, object_id="monitored"), 20)
    one_fibre = changed(ordinary[:500] + bumps[:8], fiber=1, exposure_id=None)
    fault = scaled_arm(7000, 150)
    bad = model.assess(fault(each, None) for each in simulate(160, seed=57))
    now_and_then = in_exposures([each for n in range(8) for each in ordinary[n::40][:40] + bad[n::8]], 20)
    for stream in one_object, one_fibre, now_and_then:
        assert [each.group.fiber for each in Night(registry, stream).watch() if each.group.fiber is not None] == []


def test_a_fibre_that_recovers_is_reported_though_the_stream_never_pauses(registry, ordinary, bumps):
    (notice,) = Night(registry, with_fibre(ordinary, [*bumps[:16], *ordinary[:400]], 20)).watch(size=1000)
    assert notice.group.fiber == 7
    assert ids(notice.group.members) >= ids(each for each in bumps[:16] if each.p_value <= 0.01)
