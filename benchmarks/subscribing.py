"""Reading 10,000 alerts of real galaxies: through `Subscriber`, and in the viewer."""

import json
from collections.abc import Iterator
from itertools import cycle, islice

from benchmarks.common import Figure, cpu_seconds, galaxies
from broker import Subscriber
from broker.model.training.trainer import train
from broker.records.alert import Alert
from broker.stream.kafka import Connection
from broker.view.server import Viewer
from tests.rig.alerts import publish
from tests.rig.kafka import Cluster

COUNT = 10_000


def measure() -> Iterator[Figure]:
    assessments = train(galaxies()[200:]).assess(galaxies()[:200], alert_rate=0.1)
    real = [Alert.of(assessment) for assessment in assessments if assessment.verdict == "novel"]
    alerts = [alert.model_copy(update={"alert_id": str(n)}) for n, alert in enumerate(islice(cycle(real), COUNT))]

    with Cluster() as cluster:
        connection = cluster.fresh_topics()
        for first in range(0, COUNT, 1000):
            publish(connection, *alerts[first : first + 1000])
        ours, peer = (cpu_seconds(lambda read=read: read(connection), 3) for read in (_subscribe, _consume))
    what = "Subscriber on a backlog, against a plain consumer with json.loads"
    yield Figure(what, 1e6 * ours / COUNT, "µs of CPU per alert", 1e6 * peer / COUNT)

    with Viewer() as viewer:
        for alert in alerts:
            viewer.add(alert)
        epoch = json.loads(viewer.answer("localhost", "/api/list").body)["epoch"]
        for what, target in {
            "first list": "/api/list",
            "a change of filter": f"/api/list?epoch={epoch}&has={COUNT}&select=1&max_p=0.05&cone=180,20,60",
            "one alert": "/api/alert?id=5000",
        }.items():
            seconds = cpu_seconds(lambda target=target: viewer.answer("localhost", target))
            yield Figure(f"Viewer with {COUNT:,} alerts: {what}", 1e3 * seconds, "ms of server CPU")


def _subscribe(connection: Connection) -> None:
    with Subscriber(connection, start="beginning", exit_when_idle=0) as alerts:
        assert sum(1 for _ in alerts) == COUNT


def _consume(connection: Connection) -> None:
    consumer = connection.consumer("plain")
    consumer.subscribe([connection.topic("alerts")])
    for _ in range(COUNT):
        json.loads(consumer.poll(30).value())
    consumer.close()
