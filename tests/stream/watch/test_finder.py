"""What `watch` counts, keeps apart and remembers, without Kafka."""

import shutil
from collections import Counter
from datetime import timedelta
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.records.alert import Alert
from broker.spectra.simulate import simulate
from broker.stream.watch import monitor
from broker.stream.watch.announcements import Announcements
from broker.stream.watch.finder import GroupFinder
from tests.rig.groups import changed, ids, line, renamed, shuffled, watched


@pytest.fixture(scope="module")
def ordinary(model):
    return changed(model.assess(simulate(4000, seed=11)), exposure_id=None)


@pytest.fixture(scope="module")
def hosts(model):
    return changed(model.assess(simulate(100, seed=12, novelties=100, kinds=["supernova"])), exposure_id=None)


def kinds(alerts):
    return [alert.kind for alert in alerts]


def test_a_growing_group_is_announced_once_even_after_the_window_has_moved_on(registry, ordinary, hosts):
    stream = shuffled(ordinary[:1000] + hosts[:25]) + ordinary[1000:3000] + shuffled(ordinary[3000:] + hosts[25:])
    assert kinds(watched(registry, stream, size=1000)) == ["emerging"]


def test_an_alert_alone_is_enough_to_know_the_group_again(registry, model, ordinary, hosts):
    (first,) = watched(registry, shuffled(ordinary[:1000] + hosts[:25]))
    first, later = Alert.model_validate_json(first.model_dump_json()), shuffled(ordinary[1000:2000] + hosts[25:50])
    assert watched(registry, later, [first]) == []
    old = first.model_copy(update={"issued_at": first.issued_at - timedelta(days=8)})
    assert kinds(watched(registry, later, [old])) == ["emerging"]
    assert watched(registry, shuffled(ordinary[:1000] + hosts[:25]), [old]) == []

    others = changed(model.assess(line(5420, 6)(each, None) for each in simulate(25, seed=13)), exposure_id=None)
    (second,) = watched(registry, shuffled(later + others), [first])
    assert len(ids(second.group.members) & ids(others)) >= 20


@pytest.mark.parametrize("unknown", [(), ("object_id",), ("object_id", "ra", "dec")])
def test_an_object_counts_once(registry, ordinary, hosts, unknown):
    again = changed(hosts[:3], **dict.fromkeys(unknown)) * 15
    if "ra" not in unknown:
        again = [each.model_copy(update={"spectrum_id": f"visit{n}"}) for n, each in enumerate(again)]
    assert watched(registry, shuffled(ordinary[:1000] + again)) == []


def test_an_object_that_flares_counts_whether_it_was_seen_before_or_after(registry, ordinary, hosts):
    later = [
        host.model_copy(update={"object_id": each.object_id}) for host, each in zip(hosts[:25], ordinary, strict=False)
    ]
    assert kinds(watched(registry, ordinary[:1000] + later)) == ["emerging"]
    assert kinds(watched(registry, later + ordinary[:1000])) == ["emerging"]


@pytest.mark.parametrize("flag", ["broad_lines_expected", "uncalibrated"])
def test_spectra_that_are_alike_for_a_declared_reason_are_no_family(registry, ordinary, hosts, flag):
    assert watched(registry, shuffled(ordinary[:1000] + changed(hosts[:25], flags=[flag]))) == []


def test_unfamiliar_spectra_take_no_place_in_the_window(registry, model, ordinary):
    far = model.assess(simulate(50, seed=17, redshift=0.5))
    of_an_earlier_release = changed(ordinary[:50], flags=["unfamiliar_survey"])
    finder = GroupFinder(Registry(registry), Announcements().report)
    assert {finder.add(each) for each in far + of_an_earlier_release} == {"set_aside"}
    assert finder.monitors == {}


def test_records_with_no_redshift_are_counted_and_can_make_a_notice(registry, ordinary, hosts):
    finder, bare = GroupFinder(Registry(registry), Announcements().report), changed(hosts, redshift=None)
    assert {finder.add(each) for each in bare} == {"counted"}
    (notice,) = watched(registry, ordinary[:1000] + changed(bare, exposure_id="spoilt"))
    assert (notice.kind, notice.group.exposure_id, notice.group.redshift_range) == ("instrument", "spoilt", None)


def test_a_placeholder_position_is_no_object(registry, ordinary, hosts):
    stream = changed(shuffled(ordinary[:1000] + hosts[:25]), object_id=None, ra=0.0, dec=0.0)
    assert kinds(watched(registry, stream)) == ["emerging"]


def test_purposes_never_mix_and_each_is_announced_as_itself(registry, ordinary, hosts):
    few = hosts[:5] + changed(hosts[5:10], purpose="test") + changed(hosts[10:15], purpose="rescored")
    injected = changed(hosts[15:45], purpose="injected")
    (alert,) = watched(registry, shuffled(ordinary[:1000] + few + injected))
    assert (alert.kind, alert.purpose, ids(alert.group.members)) == ("emerging", "injected", ids(injected))
    assert [each.purpose for each in watched(registry, ordinary[:1000] + hosts[45:70], [alert])] == ["science"]


def test_models_never_mix(registry, ordinary, hosts, tmp_path):
    both = Registry(shutil.copytree(registry, tmp_path / "both"))
    other = both.load(both.add(train(simulate(800, seed=14))))
    second = changed(other.assess(simulate(1000, seed=15, novelties=25, kinds=["supernova"])), exposure_id=None)
    (alert,) = watched(tmp_path / "both", shuffled(ordinary[:1000] + hosts[:5] + second))
    assert alert.model_version == other.version
    assert ids(alert.group.members) <= ids(second)


def test_any_number_of_versions_can_score_side_by_side(registry, model, ordinary, hosts, tmp_path):
    many = Registry(shutil.copytree(registry, tmp_path / "many"))
    versions = [model.version, *(many.add(train(simulate(60, seed=n))) for n in range(4))]
    others = [many.load(version).assess(simulate(200, seed=60 + n)) for n, version in enumerate(versions[1:])]
    (alert,) = watched(tmp_path / "many", shuffled(ordinary[:600] + hosts[:25] + [*chain(*others)]))
    assert (alert.kind, alert.model_version) == ("emerging", model.version)


def test_each_population_is_compared_with_its_own_reference(tmp_path):
    surveys = ["a", "b", "c", "d", "e"]
    training = [changed(simulate(300, seed=70 + n), survey=name) for n, name in enumerate(surveys)]
    Registry(tmp_path).add(train(chain(*training)))
    model = Registry(tmp_path).load()
    stream = [changed(simulate(200, seed=80 + n), survey=name) for n, name in enumerate(surveys)]
    family = changed(simulate(40, seed=85, novelties=40, kinds=["supernova"]), survey="d", exposure_id=None)
    (alert,) = watched(tmp_path, model.assess(shuffled([*chain(*stream), *family])))
    assert (len(model.populations), alert.kind, alert.population) == (5, "emerging", "d-galaxy")


def test_a_group_gives_its_true_redshifts_its_name_and_its_common_residual(registry, model, ordinary):
    lined = changed(model.assess(line(5420, 12)(each, None) for each in simulate(25, seed=13)), exposure_id=None)
    (alert,) = watched(registry, shuffled(ordinary[:1000] + changed(lined, looks_like="quarry")))
    redshifts, residual = [each.redshift for each in alert.group.members], alert.group.residual
    assert alert.group.redshift_range == (min(redshifts), max(redshifts))
    assert f"z {min(redshifts):.3f} to {max(redshifts):.3f}" in alert.summary
    assert alert.looks_like == "quarry"
    assert "as quarry" in alert.summary
    assert len(residual.peaks) >= 20
    assert np.median(residual.peaks, axis=0)[0] == pytest.approx(5420, abs=3)


@pytest.mark.parametrize("observed", [False, True])
def test_the_common_residual_peaks_at_a_shared_bump_in_its_own_frame(registry, model, ordinary, observed):
    bump = line(7100, 6, 2500, observed=observed)
    bumped = changed(model.assess(bump(each, None) for each in simulate(40, seed=16)), exposure_id=None)
    (alert,) = watched(registry, shuffled(ordinary[:1000] + bumped))
    residual = alert.group.residual
    assert residual.frame == ("observed" if observed else "rest")
    assert residual.wavelength[np.argmax(residual.strength)] == pytest.approx(7100, abs=80)


def test_says_what_it_cannot_use(registry, ordinary, caplog):
    finder, record = GroupFinder(Registry(registry), Announcements().report), ordinary[0]
    odd = [
        {},
        {},
        {"verdict": "out_of_scope"},
        {"model_version": "v9-00000000"},
        {"model_version": "v9-00000000"},
        {"embedding": [1.0]},
        {"embedding": [float("nan")] * len(record.embedding)},
        {"coverage": -1.0},
        {"snr": None},
    ]
    outcomes = Counter(finder.add(record.model_copy(update=fields)) for fields in odd)
    assert outcomes == {"counted": 1, "repeat": 1, "set_aside": 1, "no_reference": 2, "unreadable": 4}
    assert caplog.text.count("has no version v9-00000000") == 1


@pytest.mark.filterwarnings("error")
@settings(max_examples=25)
@given(st.integers(1, 700), st.integers(1, 40), st.sampled_from([0, 1e-30, 1, 50]), st.sampled_from([1, 3, 200]))
def test_degenerate_streams_raise_nothing(registry, ordinary, hosts, count, distinct, scale, exposures):
    """A few records, repeated under new names, with embeddings from zero to absurd."""
    few, rng = (hosts[:3] + ordinary)[:distinct], np.random.default_rng(count)
    few = [each.model_copy(update={"embedding": [scale * x for x in each.embedding]}) for each in few]
    stream = [
        few[n].model_copy(update={"exposure_id": str(rng.integers(exposures))})
        for n in rng.integers(distinct, size=count)
    ]
    for alert in watched(registry, renamed(stream, "copy")):
        assert len(alert.group.members) == len(ids(alert.group.members)) <= alert.group.size <= count


def test_the_smallest_model_serves(tmp_path):
    Registry(tmp_path).add(train(simulate(55)))
    assert watched(tmp_path, Registry(tmp_path).load().assess(simulate(600, seed=1))) == []


def test_the_window_is_bounded(registry, ordinary):
    finder = GroupFinder(Registry(registry), Announcements().report, size=1000)
    for record in ordinary + ordinary[-10:] * 200:
        finder.add(record)
    recent = finder.monitors["science"].recent
    assert ids(each.record for each in recent.arrivals.values()) == ids(ordinary[-1000:])
    assert recent.window().serial.tolist() == sorted(recent.arrivals)


@pytest.mark.parametrize("gap", [monitor.QUIET_SECONDS, 1])
def test_a_pause_or_a_trickle_does_not_hold_a_group_back(registry, ordinary, hosts, monkeypatch, gap):
    announced, clock = Announcements(), [0.0]
    monkeypatch.setattr(monitor, "monotonic", lambda: clock[0])
    finder = GroupFinder(Registry(registry), announced.report)
    for record in shuffled(ordinary[:400] + hosts[:25]):
        finder.add(record)
    finder.keep_time()
    assert not announced.outbox
    for record in ordinary[400:][: 1 if gap > 1 else int(monitor.PATIENCE_SECONDS)]:
        finder.add(record)
        clock[0] += gap
        finder.keep_time()
    assert kinds(announced.outbox) == ["emerging"]


def test_an_alert_stays_small_whatever_the_sender_wrote(registry, ordinary, hosts):
    wordy = changed(renamed(hosts, "\x01" * 250), metadata={"notes": "é" * 3900}, program="\x01" * 256)
    (alert,) = watched(registry, ordinary[:1000] + wordy)
    assert len(alert.model_dump_json().encode()) < 30_000
    assert alert.group.size >= 90
