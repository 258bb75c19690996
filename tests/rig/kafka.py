"""Real Apache Kafka on 127.0.0.1, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import nullcontext, suppress
from hashlib import sha256
from pathlib import Path
from random import SystemRandom

import pytest
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import NewTopic, OffsetSpec

from broker.stream.kafka import Connection
from broker.stream.kafka.reader import Reader
from broker.stream.kafka.topics import create_topics
from tests.parts import ROOT, program

POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "bm92ZWx0eS1icm9rZXIhIQ"
# A small heap and the quick compiler only: the server starts sooner and leaves the cores to what is being tested.
JAVA_OPTIONS = ["-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.message.timestamp.after.max.ms": 2**63 - 1,  # As before Kafka 4: a sender may give any time.
    "log.segment.bytes": 2**26,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.cleaner.dedupe.buffer.size": 2**21,
    "log.index.size.max.bytes": 2**18,
}


def free_port():
    """It lies below those that the system hands out, one of which another test could be given before it is used."""
    while True:
        with socket.socket() as listener, suppress(OSError):
            listener.bind(("127.0.0.1", SystemRandom().randrange(10_000, 32_000)))
            return listener.getsockname()[1]


def wait_until(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def java(main_class, *arguments):
    """The command that runs one of Kafka's classes. The first call fetches them."""
    executable = program("java", "install Java 17 or later (Debian: default-jre-headless)")
    jars = ROOT / ".cache" / f"kafka-{sha256(POM.read_bytes()).hexdigest()[:8]}"
    if not jars.exists():
        maven = program("mvn", "install Maven, which fetches Apache Kafka (Debian: maven)")
        jars.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
            fetch = [maven, "-B", "-q", "-f", shutil.copy(POM, scratch), "dependency:copy-dependencies"]
            subprocess.run(fetch, check=True)
            Path(scratch, "target/dependency").rename(jars)
    return [executable, *JAVA_OPTIONS, "-cp", f"{jars}/*", main_class, *map(str, arguments)]


class Address:
    """Of a Kafka that is running."""

    def __init__(self, bootstrap):
        self.bootstrap = bootstrap

    def fresh_topics(self, partitions=3):
        """A connection whose topics are new and empty."""
        connection = Connection(self.bootstrap, topic_prefix=f"{uuid.uuid4().hex[:8]}.")
        create_topics(connection, partitions=partitions)
        return connection


class Cluster(Address):
    """`with Cluster() as cluster:` runs Kafka in a temporary folder. Nodes are numbered from 0."""

    def __init__(self, nodes=1, settings=None, format_options=()):
        self.ports = [free_port() for _ in range(nodes)]
        super().__init__(",".join(f"127.0.0.1:{port}" for port in self.ports))
        self._settings = settings or {}
        self._format_options = format_options
        self._processes = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        try:
            self._configure()
            self.start(*range(len(self.ports)))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self._processes):
            self.kill(node)
        shutil.rmtree(self.folder)

    def _configure(self):
        controllers = [f"127.0.0.1:{free_port()}" for _ in self.ports]
        for node, port in enumerate(self.ports):
            settings = SETTINGS | {
                "node.id": node,
                "log.dirs": self.folder / str(node),
                "controller.quorum.voters": ",".join(f"{voter}@{address}" for voter, address in enumerate(controllers)),
                "offsets.topic.replication.factor": len(self.ports),
                "transaction.state.log.replication.factor": len(self.ports),
                "transaction.state.log.min.isr": len(self.ports) // 2 + 1,
            }
            settings |= self._settings
            listeners = [f"PLAINTEXT://127.0.0.1:{port}", f"CONTROLLER://{controllers[node]}"]
            settings["listeners"] = ",".join([*listeners, *settings.get("listeners", [])])
            file = self.folder / f"{node}.properties"
            file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
            command = java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", file, *self._format_options)
            result = subprocess.run(command, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr

    def start(self, *nodes):
        """Start nodes, and wait until they serve."""
        for node in nodes:
            with (self.folder / f"{node}.log").open("w") as log:
                command = java("kafka.Kafka", self.folder / f"{node}.properties")
                self._processes[node] = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: all(map(self._started, nodes)), 180)

    def _started(self, node):
        log = (self.folder / f"{node}.log").read_text()
        assert self._processes[node].poll() is None, log[-3000:]
        return "Kafka Server started" in log

    def kill(self, node=0):
        process = self._processes.pop(node)
        process.kill()
        process.wait()


def environment(connection):
    """Variables that point a command at a connection's topics."""
    return {"NOVELTY_BROKER_BOOTSTRAP": connection.bootstrap, "NOVELTY_BROKER_TOPIC_PREFIX": connection.topic_prefix}


def create_topic(connection, config, partitions=1):
    """A topic made by others, with their settings. Returns its name."""
    name, admin = uuid.uuid4().hex, connection.admin()
    admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
    wait_until(lambda: name in admin.list_topics(timeout=10).topics)
    return name


def recreate_topic(connection, role):
    """Delete a topic and make it again, empty."""
    topic, admin = connection.topic(role), connection.admin()
    partitions = len(connection.check(topic)[topic])
    admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in admin.list_topics(timeout=10).topics)
    create_topics(connection, partitions)


def forget_group(connection, group):
    """As Kafka does once a group has had no member for offsets.retention.minutes."""
    admin = connection.admin()
    wait_until(lambda: not admin.delete_consumer_groups([group])[group].exception())


def read_all(connection, role):
    """Every committed message of a topic, such as "scores"."""
    messages, admin, topic = [], connection.admin(), connection.topic(role)
    latest = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in connection.check(topic)[topic]}

    def ends(level):
        answers = admin.list_offsets(latest, isolation_level=level)
        return {place.partition: answer.result().offset for place, answer in answers.items()}

    # A commit returns a moment before readers can see it.
    written, deadline = ends(IsolationLevel.READ_UNCOMMITTED), time.monotonic() + 2
    wait_until(
        lambda: (
            all(end >= written[each] for each, end in ends(IsolationLevel.READ_COMMITTED).items())
            or time.monotonic() > deadline
        )
    )
    with Reader(connection, [topic]) as reader:
        while not reader.idle_for(0):
            messages += reader.read()
    return messages


def produce(connection, role, values, **options):
    """Write bytes to a topic, as a foreign client would."""
    producer, errors = connection.producer({"batch.size": 100_000}), []
    for value in values:
        producer.produce(connection.topic(role), value, on_delivery=lambda error, _: errors.append(error), **options)
    assert producer.flush(60) == 0
    assert not any(errors)


@pytest.fixture(scope="session")
def cluster():
    """One node for the whole run and all its workers. A test that breaks Kafka starts a Cluster of its own."""
    with nullcontext(Address(os.environ["TEST_KAFKA"])) if "TEST_KAFKA" in os.environ else Cluster() as running:
        yield running


@pytest.fixture
def kafka(cluster, monkeypatch):
    """A connection with fresh topics. Commands, and clients given only `kafka.bootstrap`, use them too."""
    for name in [name for name in os.environ if name.startswith("NOVELTY_BROKER_KAFKA_")]:
        monkeypatch.delenv(name)
    connection = cluster.fresh_topics()
    for name, value in environment(connection).items():
        monkeypatch.setenv(name, value)
    return connection
