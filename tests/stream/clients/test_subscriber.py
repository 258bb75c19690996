import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice
from threading import Event

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from broker import BrokerError, Filter, ScoreSubscriber, Subscriber
from broker.records.alert import Scope
from broker.records.heartbeat import Heartbeat
from broker.stream.kafka import Connection
from broker.stream.kafka.times import parse_start
from tests.rig.alerts import alert, group_alert, names, publish, score
from tests.rig.kafka import Cluster, produce, recreate_topic, wait_until


@pytest.fixture
def team(kafka):
    return kafka.topic_prefix + "team"


def drain(kafka, group=None, **options):
    with Subscriber(kafka, group, exit_when_idle=0, **options) as alerts:
        return list(alerts)


def add_partitions(kafka, count):
    topic, admin = kafka.topic("alerts"), kafka.admin()
    admin.create_partitions([NewPartitions(topic, count)])[topic].result()
    wait_until(lambda: len(kafka.check(topic)[topic]) == count)


def test_a_group_resumes_where_it_left_off(kafka, team):
    publish(kafka, "a", "b")
    assert names(drain(kafka, team, start="beginning")) == ["a", "b"]
    publish(kafka, "c")
    assert names(drain(kafka, team, start="beginning")) == ["c"]
    assert names(drain(kafka, team, start="beginning", rewind=True)) == ["a", "b", "c"]


@pytest.mark.parametrize(("leave", "left"), [("break", "bc"), ("raise", "bc"), ("done", "c")])
def test_leaving_the_loop_keeps_the_alert_in_hand(kafka, team, leave, left):
    publish(kafka, "a", "b", "c")
    try:
        with Subscriber(kafka.bootstrap, group=team, start="beginning") as alerts:
            for each in alerts:
                if each.spectrum_id == "b":
                    if leave == "raise":
                        raise ZeroDivisionError
                    if leave == "done":
                        alerts.done()
                    break
    except ZeroDivisionError:
        pass
    assert names(drain(kafka, team)) == list(left)


def test_a_second_loop_starts_with_the_unfinished_alert(kafka):
    publish(kafka, "a", "b")
    with Subscriber(kafka, start="beginning", exit_when_idle=0) as alerts:
        assert next(iter(alerts)).spectrum_id == "a"
        assert names(alerts) == ["a", "b"]


def test_an_unfinished_batch_comes_again(kafka, team):
    publish(kafka, *"abcde")
    with Subscriber(kafka, team, start="beginning") as alerts:
        batches = alerts.batches(2, seconds=60)
        assert [names(next(batches)), names(next(batches))] == [["a", "b"], ["c", "d"]]
    assert names(drain(kafka, team)) == ["c", "d", "e"]


def test_a_group_that_kafka_has_forgotten_misses_nothing(kafka, team):
    publish(kafka, "first")
    assert names(drain(kafka, team)) == ["first"]
    admin = kafka.admin()
    admin.delete_consumer_groups([team])[team].result()
    publish(kafka, "while it was away")
    assert names(drain(kafka, team)) == ["first", "while it was away"]


def test_a_new_group_that_dies_at_once_loses_nothing(kafka, team):
    publish(kafka, "before")
    code = f"import os, broker; alerts = broker.Subscriber({kafka.bootstrap!r}, {team!r}, start='now'); os._exit(0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    publish(kafka, "while it was down")
    with Subscriber(kafka, team) as alerts:
        assert next(iter(alerts)).spectrum_id == "while it was down"


def test_the_first_group_of_a_new_cluster_starts_and_rides_out_a_restart_of_kafka():
    with Cluster() as cluster:
        kafka = cluster.fresh_topics()
        with Subscriber(kafka, "first") as alerts:
            stream = iter(alerts)
            publish(kafka, "before")
            assert next(stream).spectrum_id == "before"
            cluster.kill()
            cluster.start(0)
            publish(kafka, "after")
            assert next(stream).spectrum_id == "after"


def test_now_is_when_the_subscriber_was_made_and_each_unnamed_one_gets_everything(kafka):
    publish(kafka, "before")
    with Subscriber(kafka, exit_when_idle=0) as one, Subscriber(kafka, exit_when_idle=0) as other:
        publish(kafka, "a", "b")
        assert names(one) == names(other) == ["a", "b"]


def test_starting_from_a_time(kafka):
    now = datetime.now(UTC)
    for name, hours in [("old", 5), ("recent", 1)]:
        publish(kafka, name, timestamp=int((now - timedelta(hours=hours)).timestamp() * 1000))
    assert names(drain(kafka, start="3h")) == ["recent"]
    assert names(drain(kafka, start="1900-01-01")) == ["old", "recent"]
    assert names(drain(kafka, start=now)) == []


def test_times_as_people_type_them():
    evening = datetime(2026, 3, 1, 18, tzinfo=UTC)
    for text in ("2026-03-01T18:00", " 2026-03-01 18:00:00z", "2026-03-01T20:00+02:00"):
        assert parse_start(text) == evening
    for text in ("yesterday", "1.2.3h", "9" * 30 + "d"):
        with pytest.raises(BrokerError, match="is no time"):
            parse_start(text)


def test_only_committed_alerts_arrive_and_an_open_transaction_is_not_passed_over(kafka, team):
    producer = kafka.producer(fixed={"transactional.id": team})
    producer.init_transactions()
    for name in ("aborted", "open at the start"):
        producer.begin_transaction()
        producer.produce(kafka.topic("alerts"), alert(name).model_dump_json())
        producer.flush()
        if name == "aborted":
            producer.abort_transaction()
    assert drain(kafka, team) == []
    producer.commit_transaction()
    with Subscriber(kafka, team) as alerts:
        assert next(iter(alerts)).spectrum_id == "open at the start"
    assert names(drain(kafka, start="beginning")) == ["open at the start"]
    with Subscriber(kafka, team, exit_when_idle=0) as alerts:
        assert alerts.lag() > 0
        list(alerts)
        assert alerts.lag() == 0


def test_foreign_and_newer_messages_are_skipped_by_name(kafka, team, caplog):
    known = alert("known").model_dump_json()
    newer = known.replace('"schema_version":1', '"schema_version":2')
    extended = alert("extended", flags=["a_new_flag"]).model_dump_json().replace("{", '{"a_new_field":1,', 1)
    produce(kafka, "alerts", [None, b"", b"\xff\x00", b"[1]", b'{"kind":"instrument"}', newer, extended, known])
    assert names(drain(kafka, team, start="beginning")) == ["extended", "known"]
    assert caplog.text.count("skipped offset") == 6
    assert "upgrade novelty-broker" in caplog.text
    assert drain(kafka, team) == []


def test_members_of_a_group_share_partitions_and_miss_nothing(kafka, team):
    add_partitions(kafka, 4)
    stop, got = Event(), ([], [])

    def member(into):
        with Subscriber(kafka, team, start="beginning", stop=stop) as alerts:
            for batch in alerts.batches(5, seconds=0.05):
                into += names(batch)

    sent = []

    def both_are_served():
        for partition in range(4):
            sent.append(f"alert-{len(sent)}")
            publish(kafka, sent[-1], partition=partition)
        return all(got)

    drain(kafka, team)
    with ThreadPoolExecutor() as pool:
        members = [pool.submit(member, into) for into in got]
        try:
            wait_until(both_are_served)
            with pytest.raises(BrokerError, match="is in use"):
                Subscriber(kafka, team, start="beginning", rewind=True)
            wait_until(lambda: {*got[0], *got[1]} == set(sent))
        finally:
            stop.set()
        for each in members:
            each.result()


def test_a_partition_added_while_the_group_was_away_is_read_whole(kafka, team):
    drain(kafka, team)
    add_partitions(kafka, 2)
    publish(kafka, "a", partition=1)
    assert names(drain(kafka, team)) == ["a"]


def test_records_that_expired_unread_are_reported(kafka, team, caplog):
    drain(kafka, team)
    publish(kafka, "a", "b", "c")
    admin = kafka.admin()
    for deleted in admin.delete_records([TopicPartition(kafka.topic("alerts"), 0, 2)]).values():
        deleted.result()
    assert names(drain(kafka, team)) == ["c"]
    assert "up to 2 records" in caplog.text


@pytest.mark.parametrize("named", [False, True])
def test_a_recreated_topic_is_read_from_its_start(kafka, team, named):
    publish(kafka, "old 1", "old 2")
    with Subscriber(kafka, team if named else None, start="beginning", exit_when_idle=30) as alerts:
        stream = iter(alerts)
        assert names(islice(stream, 2)) == ["old 1", "old 2"]
        recreate_topic(kafka, "alerts")
        publish(kafka, *"abcd")
        assert sorted(names(islice(stream, 4))) == list("abcd")


def test_an_alert_that_was_published_twice_is_handed_over_once(kafka):
    publish(kafka, alert("a", purpose="test"), "a", "b", "a", "c", "b")
    got = drain(kafka, start="beginning", where=Filter(include="test"))
    assert (names(got), got[1].purpose) == (["a", "a", "b", "c"], "science")


def test_a_kind_or_flag_of_a_later_release_is_delivered(kafka):
    publish(kafka, alert("a", kind="a_new_kind", flags=["a_new_flag"]), "b")
    assert names(drain(kafka, start="beginning")) == ["a", "b"]


def test_once_per_object_outlasts_a_restart(kafka, team):
    once = Filter(once_per_object=True)
    publish(kafka, alert("before the group", object_id="B"))
    drain(kafka, team, where=once, start="now")
    publish(kafka, alert("a1", object_id="A"), alert("a2", object_id="A"))
    assert names(drain(kafka, team, where=once)) == ["a1"]
    publish(kafka, alert("a3", object_id="A"), alert("b1", object_id="B"))
    assert names(drain(kafka, team, where=once)) == ["b1"]


def test_alerts_that_wait_are_marked_by_a_later_notice_whatever_the_filter(kafka):
    notice = group_alert("instrument", [alert("faulty")])
    publish(kafka, "faulty", "sound", notice, group_alert("emerging", [alert("sound")]))
    got = drain(kafka, start="beginning", where=Filter(kind="misfit"))
    assert [(each.spectrum_id, each.instrument_notice) for each in got] == [
        ("faulty", notice.alert_id),
        ("sound", None),
    ]


def test_a_notice_that_a_group_read_in_an_earlier_run_still_marks_the_alerts_in_its_scope(kafka, team):
    notice, now = group_alert("instrument", [alert("first")]), datetime.now(UTC)
    scope = Scope(since=now, until=now + timedelta(hours=1), flags=["arm_step"])
    publish(kafka, notice.model_copy(update={"group": notice.group.model_copy(update={"scope": scope})}))
    drain(kafka, team)
    publish(kafka, alert("later", flags=["arm_step"]), "sound")
    assert [each.instrument_notice for each in drain(kafka, team)] == [notice.alert_id, None]


def test_a_notice_for_an_alert_already_handed_over_is_a_warning(kafka, caplog):
    publish(kafka, "faulty")
    with Subscriber(kafka, start="beginning", where=Filter(kind="misfit")) as alerts:
        stream = iter(alerts)
        publish(kafka, group_alert("instrument", [next(stream), alert("never seen")]), "last")
        assert next(stream).spectrum_id == "last"
    assert [record.message[:6] for record in caplog.records if "now suspect" in record.message] == ["faulty"]


def test_scores_take_the_same_filters(kafka):
    publish(kafka, score("plain"), score("spiky", verdict="artefact", p_value=None, flags=["spike"]))
    with ScoreSubscriber(kafka, start="beginning", where=Filter(flag="spike"), exit_when_idle=0) as scores:
        assert names(scores) == ["spiky"]


def test_a_warning_when_heartbeats_stop_and_a_word_when_they_return(kafka, caplog):
    caplog.set_level(logging.INFO, "broker")
    stop = Event()

    def beat_is_heard(times):
        beat = Heartbeat(role="serve", instance="one", sent_at=datetime.now(UTC), interval_seconds=0.1)
        produce(kafka, "heartbeat", [b"foreign", beat.model_dump_json()])
        return caplog.text.count("it is running") >= times

    with Subscriber(kafka, stop=stop) as alerts, ThreadPoolExecutor() as pool:
        listening = pool.submit(list, alerts)
        try:
            wait_until(lambda: beat_is_heard(1))
            wait_until(lambda: "no heartbeat from serve" in caplog.text)
            wait_until(lambda: beat_is_heard(2))
        finally:
            stop.set()
        assert listening.result() == []
        assert alerts.last_heartbeat.instance == "one"


def test_only_the_alerts_topic_is_needed(kafka, caplog):
    publish(kafka, "a")
    lone = Connection(kafka.bootstrap, topic_prefix="absent.", topics={"alerts": kafka.topic("alerts")})
    assert names(drain(lone, start="beginning")) == ["a"]
    assert "heartbeats cannot be followed" in caplog.text
    with pytest.raises(BrokerError, match=r"absent\.scores does not exist"):
        ScoreSubscriber(lone)


def test_subscribing_loads_no_numerical_library():
    code = "import sys; from broker import Subscriber; print({'numba', 'sklearn', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
