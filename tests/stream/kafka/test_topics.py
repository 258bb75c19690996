import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from broker import BrokerError, Publisher
from broker.stream.kafka.connection import ROLES, Connection
from broker.stream.kafka.topics import create_topics
from broker.stream.track import Archive
from tests.parts import run
from tests.rig.kafka import Cluster, create_topic, produce, wait_until
from tests.rig.service import drain


def settings(kafka, role):
    admin = kafka.admin()
    (answer,) = admin.describe_configs([ConfigResource("topic", kafka.topic(role))]).values()
    return {name: entry.value for name, entry in answer.result().items()}


def test_where_kafka_creates_topics_on_first_use_none_keeps_its_defaults(registry, caplog):
    with Cluster(settings={"auto.create.topics.enable": "true"}) as cluster:
        kafka, proper = Connection(cluster.bootstrap, topic_prefix=""), cluster.fresh_topics()
        with Publisher(kafka), pytest.raises(BrokerError, match="epochs does not exist: run"):
            Archive(kafka)
        with pytest.raises(BrokerError, match="scores does not exist: run"):
            drain(kafka, registry)
        admin = kafka.admin()
        assert admin.list_topics(timeout=30).topics.keys() & set(ROLES) == {"spectra"}

        careless = Connection(cluster.bootstrap, topic_prefix="", settings={"allow.auto.create.topics": True})
        for role in ROLES:
            produce(careless, role, [b""], key=b"")
        assert not any(topic.created for topic in create_topics(kafka))
        assert "epochs had Kafka's defaults, and now has retention.ms=-1" in caplog.text

        def relied_on(topics, role):
            return [settings(topics, role)[name] for name in ("retention.ms", "cleanup.policy")]

        wait_until(
            lambda: all(relied_on(kafka, role) == relied_on(proper, role) for role in set(ROLES) - {"heartbeat"})
        )
        assert settings(kafka, "rejected")["max.message.bytes"] == str(2**21)


def test_a_setting_that_somebody_chose_stays_and_is_named(kafka, caplog):
    chosen = Connection(kafka.bootstrap, topics={"epochs": create_topic(kafka, {"retention.ms": "1000000"})})
    create_topics(chosen)
    assert caplog.messages == [f"{chosen.topic('epochs')} keeps its own retention.ms=1000000, though it should have -1"]
    assert settings(chosen, "epochs")["retention.ms"] == "1000000"


def test_create_sets_sizes_and_retention_and_can_be_repeated(kafka):
    prefix = f"{kafka.topic_prefix}other."
    first = run("topics", "create", "--topic-prefix", prefix, "--partitions", 5, "--retention-days", 2)
    assert f"{prefix}spectra: created, 5 partitions" in first.stdout
    assert f"{prefix}spectra: exists, 5 partitions" in run("topics", "create", "--topic-prefix", prefix).stdout

    admin = kafka.admin()

    def setting(role, name):
        (answer,) = admin.describe_configs([ConfigResource("topic", prefix + role)]).values()
        return int(answer.result()[name].value)

    assert setting("alerts", "retention.ms") == setting("epochs", "retention.ms") == -1
    assert setting("spectra", "retention.ms") == 2 * 86_400_000
    assert setting("rejected", "max.message.bytes") > setting("spectra", "max.message.bytes") > 1_000_000


def test_more_replicas_than_nodes_is_refused(kafka):
    result = run("topics", "create", "--replication", 3, check=False)
    assert (result.returncode, result.stderr) == (
        1,
        "Error: 3 replicas need as many Kafka nodes, and the cluster has 1\n",
    )


def test_topics_are_made_where_a_setting_is_forbidden(kafka, monkeypatch, caplog):
    """Kafka needs a Java class to forbid a setting, so here it is given a value that it refuses."""
    create = AdminClient.create_topics

    def forbidding(admin, topics, **options):
        spoil = {"min.insync.replicas": "0"}
        configs = [{name: spoil.get(name, value) for name, value in each.config.items()} for each in topics]
        spoilt = [NewTopic(each.topic, 1, config=config) for each, config in zip(topics, configs, strict=True)]
        return create(admin, spoilt, **options)

    monkeypatch.setattr(AdminClient, "create_topics", forbidding)
    managed = Connection(kafka.bootstrap, topic_prefix=f"{kafka.topic_prefix}managed.")
    assert [topic.created for topic in create_topics(managed)] == [True] * len(ROLES)
    assert "alerts: Kafka refuses min.insync.replicas," in caplog.text
    admin = kafka.admin()
    (answer,) = admin.describe_configs([ConfigResource("topic", managed.topic("alerts"))]).values()
    assert answer.result()["retention.ms"].value == "-1"
