"""`watch` on real Kafka."""

import json

import pytest
from confluent_kafka import TopicPartition

from broker import Subscriber
from broker.demo.embedded import embedded_cluster
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.records.alert import Alert
from broker.spectra.simulate import simulate
from broker.stream.runtime.relay import Relay
from broker.stream.watch import Watch, monitor
from tests.parts import run
from tests.rig import alerts
from tests.rig.groups import changed, ids, in_exposures, misplaced, scaled_arm, shuffled, without_units
from tests.rig.kafka import create_topic, forget_group, produce, read_all, recreate_topic, wait_until
from tests.rig.service import Serve, drain, in_background, metric, send


@pytest.fixture(scope="module")
def ordinary(model):
    return changed(model.assess(simulate(3000, seed=21)), exposure_id=None)


@pytest.fixture(scope="module")
def hosts(model):
    return changed(model.assess(simulate(60, seed=22, novelties=60, kinds=["supernova"])), exposure_id=None)


def catch_up(kafka, registry, **options):
    watch = Watch(kafka, str(registry), exit_when_idle=0, **options)
    watch.run()
    return watch


def groups(kafka):
    published = (Alert.model_validate_json(message.value()) for message in read_all(kafka, "alerts"))
    return [alert for alert in published if alert.group]


def test_from_spectra_to_a_subscriber(kafka, registry):
    """A group in the very last records, after an exposure with a faulty arm."""
    fault = scaled_arm(7000, 150)
    storm = [fault(each, None) for each in simulate(200, seed=23)]
    planted = changed(simulate(25, seed=25, novelties=25, kinds=["supernova"]), exposure_id=None)
    send(kafka, storm + list(simulate(700, seed=24)))
    drain(kafka, registry)
    send(kafka, planted)
    drain(kafka, registry)
    run("watch", "--registry", registry, "--exit-when-idle", 0, "--metrics-port", 0)
    heard = [
        json.loads(each) for each in run("listen", "--from-start", "--json", "--exit-when-idle", 0).stdout.splitlines()
    ]
    (notice,), (family,) = ([each for each in heard if each["kind"] == kind] for kind in ("instrument", "emerging"))
    assert {member["spectrum_id"] for member in family["group"]["members"]} >= ids(planted)
    marked = {each["spectrum_id"] for each in heard if each["instrument_notice"] == notice["alert_id"]}
    assert marked
    assert marked == {each["spectrum_id"] for each in heard if not each["group"]} & ids(storm)


def test_a_flood_from_an_unknown_survey_raises_no_group_and_hides_none(kafka, registry, ordinary, hosts):
    """The flood is larger than the window, is full of supernovae, and parts the members of a real group."""
    flood = changed(simulate(1100, seed=26, novelties=100, kinds=["supernova"]), survey="another")
    alerts.publish(kafka, *shuffled(ordinary[:300] + hosts[:3]))
    send(kafka, flood)
    assert drain(kafka, registry).verdicts["novel"] > 50
    watch = catch_up(kafka, registry, window=1000)
    assert (list(watch.alerts), watch.records) == ([], {"counted": 303, "set_aside": 1100})
    alerts.publish(kafka, *shuffled(ordinary[300:600] + hosts[3:25]))
    (alert,) = catch_up(kafka, registry, window=1000).alerts
    assert ids(hosts[:25]) <= ids(alert.group.members) <= ids(ordinary + hosts)


def test_a_restart_rebuilds_the_window_and_repeats_nothing(kafka, registry, ordinary, hosts):
    alerts.publish(kafka, *shuffled(ordinary[:300] + hosts[:3]))
    assert not catch_up(kafka, registry).alerts
    alerts.publish(kafka, *shuffled(ordinary[300:600] + hosts[3:25]))
    (alert,) = catch_up(kafka, registry).alerts
    assert ids(alert.group.members) >= ids(hosts[:25])
    assert not catch_up(kafka, registry, group=f"{kafka.topic_prefix}another").alerts

    alerts.publish(kafka, *ordinary[600:], *ordinary[:1000])
    catch_up(kafka, registry, window=1000)
    alerts.publish(kafka, *shuffled(ordinary[1000:2000] + hosts[25:]))
    assert catch_up(kafka, registry, window=1000).records.total() <= 3000 + 1035
    assert groups(kafka) == [alert]


def test_a_fault_across_the_stream_is_announced_once_and_marks_alerts_before_and_after(kafka, registry):
    night = in_exposures([*map(misplaced, simulate(2100, seed=27))], 600)
    send(kafka, night[:1800])
    drain(kafka, registry)
    assert [len(catch_up(kafka, registry).alerts) for _ in range(2)] == [1, 0]
    send(kafka, night[1800:])
    drain(kafka, registry)
    catch_up(kafka, registry)
    (notice,) = groups(kafka)
    with Subscriber(kafka, start="beginning", exit_when_idle=0) as subscriber:
        marks = [each.instrument_notice for each in subscriber if not each.group]
    assert len(marks) > len(notice.blamed_ids) + 500
    assert marks.count(notice.alert_id) >= 0.98 * len(marks)


def test_a_night_in_the_wrong_units_is_announced_and_logged(kafka, registry, caplog):
    send(kafka, in_exposures([*map(without_units, simulate(300, seed=28))], 100))
    drain(kafka, registry)
    (notice,) = catch_up(kafka, registry).alerts
    assert (notice.kind, notice.flags, notice.group.size) == ("instrument", ["no_signal"], 300)
    assert any("check the units" in each.message for each in caplog.records if each.levelname == "WARNING")


def test_a_recreated_topic_is_read_whole_and_the_old_ones_groups_are_kept(
    kafka, registry, ordinary, hosts, monkeypatch
):
    monkeypatch.setattr(monitor, "QUIET_SECONDS", 600)  # so that the first group is still being followed
    monkeypatch.setattr(monitor, "PATIENCE_SECONDS", 600)
    alerts.publish(kafka, *shuffled(ordinary[:575] + hosts[:25]))
    watch = Watch(kafka, str(registry))
    with in_background(watch.run, watch.stop):
        wait_until(lambda: watch.records.total() == 600)
        recreate_topic(kafka, "scores")
        alerts.publish(kafka, *ordinary[1000:1900])
        wait_until(lambda: watch.records.total() >= 1500 and watch.alerts)
    assert watch.records.total() == 1500
    assert [alert.kind for alert in groups(kafka)] == ["emerging"]


def test_a_gap_is_counted_and_logged_and_a_forgotten_group_keeps_its_place(kafka, registry, ordinary, caplog):
    alerts.publish(kafka, *ordinary[:100])
    catch_up(kafka, registry)
    alerts.publish(kafka, *ordinary[100:1000])
    admin = kafka.admin()
    (deletion,) = admin.delete_records([TopicPartition(kafka.topic("scores"), 0, 700)]).values()
    deletion.result()
    watch = catch_up(kafka, registry)
    assert (watch.records.total(), metric(watch, "kafka_errors_total", kind="data_expired")) == (300, 1)
    assert "up to 600 records" in caplog.text
    forget_group(kafka, f"{kafka.topic_prefix}novelty-broker-watch")
    assert catch_up(kafka, registry, window=50).records.total() == 150


def test_a_failed_commit_neither_loses_nor_doubles(kafka, registry, ordinary, hosts, monkeypatch):
    commit, failures = Relay.commit, []

    def fail_twice(relay, batch, outputs, version):
        if outputs and len(failures) < 2:
            failures.append(relay._take_back(batch) if not failures else relay._disconnect())
            return False
        return commit(relay, batch, outputs, version)

    monkeypatch.setattr(Relay, "commit", fail_twice)
    alerts.publish(kafka, *shuffled(ordinary[:500] + hosts[:25]), *ordinary[500:])
    watch = catch_up(kafka, registry)
    assert len(failures) == 2
    assert len(groups(kafka)) == metric(watch, "alerts_total", kind="emerging") == 1
    assert "repeat" not in watch.records


def test_an_open_transaction_does_not_hide_what_was_announced(kafka, registry, ordinary, hosts):
    alerts.publish(kafka, *ordinary[:500])
    first = Watch(kafka, str(registry))
    with in_background(first.run, first.stop) as running:
        wait_until(lambda: first.records.total() == 500)
        blocker = kafka.producer(
            {"transactional.id": f"{kafka.topic_prefix}blocker", "transaction.timeout.ms": 120_000}
        )
        blocker.init_transactions(60)
        blocker.begin_transaction()
        blocker.produce(kafka.topic("alerts"), b"{}")
        blocker.flush(60)
        alerts.publish(kafka, *hosts[:25])
        wait_until(lambda: first.records.total() == 525)
        first.finish()
        running.result()
    second = Watch(kafka, str(registry), exit_when_idle=0)
    with in_background(second.run, second.stop) as running:
        with pytest.raises(TimeoutError):
            running.result(3)
        blocker.abort_transaction(60)
        running.result()
    assert (len(first.alerts), len(second.alerts), second.records.total()) == (1, 0, 525)


def test_the_service_reports_and_speaks_in_a_pause(kafka, registry, model, hosts):
    produce(kafka, "scores", [b"", b"{", None, b'{"schema_version": 2}'])
    alerts.publish(kafka, *shuffled(model.assess(simulate(600, seed=26, redshift=0.05)) + hosts[:25]))
    with Serve(kafka, registry, subcommand="watch") as watch:
        watch.ready()
        wait_until(lambda: watch.metric("alerts_total", kind="emerging") == 1)
        assert watch.metric("watched_records_total", outcome="unreadable") == 4
        assert watch.metric("window_spectra") == 625
        assert watch.metric("drift_ratio", quantity="redshift") > 0.5 > watch.metric("drift_ratio", quantity="snr")
        assert watch.metric("population_window_spectra", population=model.population().name) == 625
        assert watch.metric("population_drift_ratio", population=model.population().name, quantity="redshift") > 0.5
        assert watch.stop() == 0
    assert {json.loads(message.value())["role"] for message in read_all(kafka, "heartbeat")} == {"watch"}


def test_reads_every_partition(kafka, registry, ordinary, hosts, monkeypatch):
    monkeypatch.setenv("NOVELTY_BROKER_TOPIC", f"scores={create_topic(kafka, {}, partitions=3)}")
    kafka = type(kafka).of(kafka.bootstrap)
    for partition in range(3):
        alerts.publish(kafka, *shuffled(ordinary[partition:900:3] + hosts[partition:24:3]), partition=partition)
    assert ids(catch_up(kafka, registry).alerts[0].group.members) >= ids(hosts[:24])


def test_the_papers_recipe_is_refused_plainly(kafka, tmp_path):
    Registry(tmp_path).add(train(simulate(100), Recipe(rare_share=1)))
    result = run("watch", "--registry", tmp_path, "--metrics-port", 0, check=False)
    assert result.returncode == 1
    assert "has no misfit test" in result.stderr.splitlines()[-1]


def test_works_on_the_embedded_cluster(registry, ordinary, hosts):
    with embedded_cluster() as connection:
        watch = Watch(connection, str(registry))
        with in_background(watch.run, watch.stop) as running:
            alerts.publish(connection, *shuffled(ordinary[:500] + hosts[:25]))
            wait_until(lambda: watch.records.total() == 525)
            watch.finish()
            running.result()
        assert [alert.kind for alert in groups(connection)] == ["emerging"]
