import json
import subprocess
from collections import Counter

import pytest
from confluent_kafka import TopicPartition

from broker import BrokerError, load_model, read_spectra
from broker.demo.cast import REAL
from broker.demo.embedded import embedded_cluster
from broker.model import forgiving
from broker.model.frozen import Model
from broker.records.alert import Alert
from broker.records.heartbeat import Heartbeat
from broker.records.wire import encode
from broker.spectra.simulate import simulate
from broker.stream.kafka import Connection
from broker.stream.kafka.topics import create_topics
from tests.parts import ROOT, program, run, shared
from tests.rig.groups import changed
from tests.rig.kafka import create_topic, produce, read_all, wait_until
from tests.rig.service import Serve, drain, masked, metric, send, serving

SPECTRA = list(simulate(100, seed=3, novelties=10))


def records(connection, role):
    return [json.loads(message.value()) for message in read_all(connection, role)]


def headers(message):
    return {name: value.decode() for name, value in message.headers()}


def test_every_real_spectrum_comes_out_once_with_the_numbers_that_score_gives(kafka, sdss_registry):
    folders = [shared("data/sdss/galaxies"), shared("data/sdss/others")]
    assert "Sent 2,101 spectra" in run("push", *folders).stdout
    run("serve", "--registry", sdss_registry, "--exit-when-idle", 0, "--metrics-port", 0)

    spectra = (spectrum for folder in folders for spectrum in read_spectra(folder))
    direct = {each.spectrum_id: each for each in load_model(sdss_registry).assess(spectra)}
    scores = records(kafka, "scores")
    rejected = [message.key().decode() for message in read_all(kafka, "rejected")]
    assert Counter([score["spectrum_id"] for score in scores] + rejected) == Counter(direct.keys())
    for score in scores:
        expected = direct[score["spectrum_id"]].model_dump(mode="json")
        assert score == expected
    alerts = [alert["spectrum_id"] for alert in records(kafka, "alerts")]
    assert sorted(alerts) == sorted(name for name, each in direct.items() if each.verdict == "novel")


def test_the_command_reports_on_itself_and_stops_cleanly(kafka, registry, model):
    with Serve(kafka, registry, "--alert-rate", 0.05) as serve:
        series = {line.split(" ")[0] for line in serve.ready().get("/metrics")[1].splitlines()}
        send(
            kafka,
            [each.model_copy(update={"survey": each.spectrum_id, "redshift_warning": 4}) for each in SPECTRA[:5]]
            + SPECTRA[5:],
        )
        produce(kafka, "spectra", [b"junk"])
        wait_until(lambda: serve.metric("inputs_total") == 101 and serve.metric("lag_messages") == 0)

        page = serve.get("/metrics")[1]
        assert {line.split(" ")[0] for line in page.splitlines()} == series
        check = [program("promtool", "install Debian's prometheus"), "check", "metrics"]
        subprocess.run(check, input=page, text=True, check=True)
        alerts = [Alert.model_validate(each) for each in records(kafka, "alerts")]
        assert serve.metric("alerts_total") == serve.metric("inputs_total", verdict="novel") == len(alerts) > 0
        judged = len(alerts) + serve.metric("inputs_total", verdict="normal")
        assert serve.metric("expected_alerts_total") == pytest.approx(0.05 * judged)
        verdicts = "novel", "normal"
        by_population = Counter(each["population"] for each in records(kafka, "scores") if each["verdict"] in verdicts)
        assert by_population[model.population().name] == judged - 5
        for name, inputs in by_population.items():
            own = sum(alert.population == name for alert in alerts)
            assert serve.metric("population_inputs_total", verdict="novel", population=name) == own
            assert serve.metric("named_alerts_total", population=name) == own
            assert serve.metric("population_expected_alerts_total", population=name) == pytest.approx(0.05 * inputs)
        assert serve.metric("unjudged_total") == 101 - judged
        assert serve.metric("rejections_total", reason="unreadable") == 1
        assert serve.metric("artefacts_total", flag="redshift_warning") == 5
        assert serve.metric("latency_seconds_count") == 101
        assert serve.metric("model_info", version=model.version) == 1
        assert all(alert.received_at <= alert.issued_at for alert in alerts)
        assert "of 127.0.0.1" in serve.log
        assert serve.stop() == 0
        assert all(json.loads(line)["level"] == "info" for line in serve.log.splitlines())
    heartbeat = Heartbeat.model_validate(records(kafka, "heartbeat")[0])
    assert (heartbeat.role, heartbeat.model_version) == ("serve", model.version)


def test_a_transient_with_no_redshift_alerts_with_its_type_and_redshift(kafka, registry):
    send(kafka, [*read_spectra(REAL / "transient.txt"), *changed(simulate(1, seed=9, snr=20), redshift=None)])
    assert drain(kafka, registry).verdicts == {"novel": 1, "normal": 1}
    (alert,) = map(Alert.model_validate, records(kafka, "alerts"))
    assert (alert.redshift, alert.looks_like, alert.match.type) == (None, "supernova", "Ia")
    assert alert.preview.redshift == pytest.approx(alert.match.redshift, abs=1e-4)
    assert alert.match.redshift == pytest.approx(0.0172, abs=0.01)
    assert all("redshift_found" in score["flags"] for score in records(kafka, "scores"))


@pytest.mark.parametrize(("familiar_only", "forgiven"), [(False, 20), (True, 0)])
def test_another_survey_is_counted_from_zero_unless_it_is_kept_out(kafka, registry, familiar_only, forgiven):
    with serving(kafka, registry, familiar_only=familiar_only) as service:
        wait_until(lambda: service.health.ready)
        for name in forgiving.NAMES:
            assert metric(service, "named_alerts_total", population=name, looks_like="tidal_disruption") == 0
        send(kafka, changed(simulate(20, seed=9), survey="another"))
        wait_until(lambda: service.verdicts.total() == 20)
    assert metric(service, "artefacts_total", flag="forgiving") == forgiven
    assert metric(service, "population_expected_alerts_total", population="any-galaxy") == pytest.approx(forgiven / 100)
    assert metric(service, "unjudged_total", reason="out_of_scope") == 20 - forgiven


def test_bad_messages_are_kept_with_their_reasons_and_their_neighbours_are_scored(kafka, registry):
    bad = {
        None: "unreadable",
        b"": "unreadable",
        b"\xff\x00foreign": "unreadable",
        b'{"schema_version": 9}': "unknown_schema",
        encode(masked(SPECTRA[0])): "no_good_pixels",
    }
    example = (ROOT / "schemas/examples/spectrum.json").read_bytes()
    produce(kafka, "spectra", [encode(SPECTRA[1]), *bad, example], partition=1, key=b"\xff", timestamp=2**62)
    drain(kafka, registry)
    copies = read_all(kafka, "rejected")
    assert {message.value(): headers(message)["reason"] for message in copies} == bad
    assert [(each["origin_partition"], each["origin_offset"]) for each in map(headers, copies)] == [
        ("1", str(offset)) for offset in range(1, 6)
    ]
    assert [score["spectrum_id"] for score in records(kafka, "scores")] == [SPECTRA[1].spectrum_id, "example-0001"]


def test_a_copy_too_large_for_the_rejected_topic_is_recorded_without_its_bytes(kafka, registry):
    theirs = {role: create_topic(kafka, {"max.message.bytes": "400000"}) for role in ("spectra", "rejected")}
    connection = Connection(kafka.bootstrap, topics=theirs)
    produce(connection, "spectra", [b"x" * 399_900, b"small", encode(SPECTRA[0])], key=b"id")
    drain(connection, registry)
    large, small = read_all(connection, "rejected")
    assert (large.key(), large.value(), small.value()) == (b"id", None, b"small")
    assert headers(large).items() >= {"payload": "omitted", "origin_offset": "0", "reason": "unreadable"}.items()
    assert len(read_all(connection, "scores")) == 1


def test_a_scores_topic_with_a_low_size_limit_gets_every_record_and_no_copy_is_cut(kafka, registry):
    connection = Connection(
        kafka.bootstrap,
        topic_prefix=kafka.topic_prefix,
        topics={"scores": create_topic(kafka, {"max.message.bytes": "110000"})},
    )
    metadata = {"note": "x" * 7000}
    small = [SPECTRA[0].model_copy(update={"spectrum_id": str(n), "metadata": metadata}) for n in range(600)]
    produce(connection, "spectra", [b"x" * 50_000, *map(encode, small)], key=b"id")
    service = drain(connection, registry)
    assert metric(service, "transactions_total", outcome="aborted") == 1
    assert sorted(each["spectrum_id"] for each in records(connection, "scores")) == sorted(s.spectrum_id for s in small)
    assert [len(copy.value()) for copy in read_all(connection, "rejected")] == [50_000]


def test_a_users_larger_message_limit_does_not_clash_with_the_fetch_limit(kafka, registry):
    send(kafka, SPECTRA[:1])
    drain(Connection(kafka.bootstrap, settings={"message.max.bytes": 20_000_000}), registry)
    assert len(records(kafka, "scores")) == 1


def test_a_full_producer_queue_makes_it_wait(kafka, registry):
    send(kafka, SPECTRA)
    drain(Connection(kafka.bootstrap, settings={"queue.buffering.max.messages": 3}), registry)
    assert sorted(each["spectrum_id"] for each in records(kafka, "scores")) == sorted(s.spectrum_id for s in SPECTRA)


def test_an_unexpected_error_rejects_that_spectrum_alone(kafka, registry, monkeypatch):
    assess, cursed = Model.assess, SPECTRA[5].spectrum_id

    def buggy(self, spectra, alert_rate=None):
        if any(spectrum.spectrum_id == cursed for spectrum in spectra):
            raise ZeroDivisionError("a bug")
        return assess(self, spectra, alert_rate)

    monkeypatch.setattr(Model, "assess", buggy)
    send(kafka, SPECTRA)
    drain(kafka, registry)
    (copy,) = read_all(kafka, "rejected")
    assert (copy.key().decode(), headers(copy)["reason"]) == (cursed, "internal_error")
    assert len(read_all(kafka, "scores")) == 99


def test_a_broken_service_stops_and_leaves_the_stream_for_a_sound_one(kafka, registry, monkeypatch):
    with pytest.raises(BrokerError, match="known to be good"), serving(kafka, registry) as service:  # noqa: PT012
        wait_until(lambda: service.health.ready)
        with monkeypatch.context() as patch:
            patch.setattr(Model, "assess", lambda *_: 1 / 0)
            send(kafka, SPECTRA)
            wait_until(lambda: not service.health.ready)
    assert drain(kafka, registry).verdicts.total() == 100
    assert not read_all(kafka, "rejected")


def test_it_stops_too_if_only_the_streams_own_spectra_all_fail(kafka, registry, monkeypatch):
    assess = Model.assess

    def only_specimens(model, spectra, alert_rate=None):
        return assess(model, spectra, alert_rate) if "specimen" in spectra[0].spectrum_id else 1 / 0

    monkeypatch.setattr(Model, "assess", only_specimens)
    send(kafka, SPECTRA * 2)
    with pytest.raises(BrokerError, match="100 spectra in a row"):
        drain(kafka, registry)
    assert len(read_all(kafka, "rejected")) < 100


def test_an_impossible_alert_rate_is_refused_at_the_start(kafka, registry):
    with pytest.raises(BrokerError, match="alert rate"):
        drain(kafka, registry, alert_rate=float("nan"))


def test_a_missing_topic_is_said_and_counted_until_it_appears(kafka, registry, caplog):
    later = Connection(kafka.bootstrap, topic_prefix=f"{kafka.topic_prefix}later.")
    with pytest.raises(BrokerError, match="does not exist"):
        drain(later, registry)
    with serving(later, registry) as service:
        wait_until(lambda: metric(service, "kafka_errors_total", kind="missing_topic") >= 2)
        assert service.health.alive
        assert not service.health.ready
        assert caplog.text.count("does not exist: run `novelty-broker topics create`") == 1
        create_topics(later, partitions=2)
        send(later, SPECTRA[:3])
        wait_until(lambda: service.verdicts.total() == 3)


def test_retention_that_passed_the_committed_offset_is_said_and_counted(kafka, registry, caplog):
    payloads = [encode(spectrum) for spectrum in SPECTRA]
    produce(kafka, "spectra", payloads[:2], partition=0)
    assert metric(drain(kafka, registry), "kafka_errors_total", kind="data_expired") == 0
    produce(kafka, "spectra", payloads[2:10], partition=0)
    admin = kafka.admin()
    (deletion,) = admin.delete_records([TopicPartition(kafka.topic("spectra"), 0, 7)]).values()
    deletion.result()

    service = drain(kafka, registry)
    assert service.verdicts.total() == 3
    assert metric(service, "kafka_errors_total", kind="data_expired") == 1
    assert "partition 0: offset 2 is gone" in caplog.text


def test_it_runs_on_the_embedded_cluster(registry):
    with embedded_cluster() as connection, serving(connection, registry) as service:
        send(connection, SPECTRA)
        wait_until(lambda: service.verdicts.total() == 100)
        assert len(read_all(connection, "scores")) == 100
        assert len(read_all(connection, "alerts")) == service.verdicts["novel"] > 0
