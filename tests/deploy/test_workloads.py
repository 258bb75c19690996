"""Every workload of the chart, started as rendered, against Kafka with a password, and watched by Prometheus."""

import json
import math
import os
import re
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import pytest
import yaml

from broker.model.store.registry import Registry
from broker.spectra.simulate import simulate
from broker.stream.kafka import Connection
from tests.parts import program
from tests.rig.kafka import Cluster, free_port, produce, read_all, wait_until
from tests.rig.kubernetes import EVERYTHING, local_session, pod_templates, render, running
from tests.rig.pods import Node, Pod
from tests.rig.service import send

PASSWORD = "open-sesame"
SERVICES = ("serve", "watch", "track")
FIRST, LATER = 400, 100


@pytest.fixture(scope="module")
def guarded():
    """Kafka, and the address of a listener that wants a password."""
    address = f"127.0.0.1:{free_port()}"
    login = "org.apache.kafka.common.security.plain.PlainLoginModule"
    settings = {
        "listeners": [f"SASL://{address}"],
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": f'{login} required user_broker="{PASSWORD}";',
    }
    with Cluster(settings=settings) as cluster:
        yield cluster, address


@pytest.fixture(scope="module")
def site(runtime, guarded, tmp_path_factory):
    """A new installation, from no topics and no model to its first scores."""
    cluster, address = guarded
    kafka = Connection(cluster.bootstrap, topic_prefix="sky.", topics={"spectra": "coadds", "alerts": "news"})
    values = EVERYTHING | {
        "kafka": {
            "bootstrap": address,
            "topicPrefix": kafka.topic_prefix,
            "topics": {role: kafka.topic(role) for role in ("spectra", "alerts")},
            "settings": {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"},
            "existingSecret": "kafka",
        },
        "keda": {"enabled": True, "triggerAuthentication": "kafka"},
        "firstModel": {"spectra": FIRST, "options": {"alert-rate": 0.02}},
        "topics": {"options": {"partitions": 2}},
        "serve": {"options": {"registry-interval": 0.2}},
    }
    objects, secrets = render(values), {"kafka": {"username": "broker", "password": PASSWORD}}
    with Node(runtime, tmp_path_factory.mktemp("node"), secrets) as node:
        pods = {name: Pod(node, template["spec"]) for name, template in pod_templates(objects).items()}
        pods["first-model"].start().says("topic")
        pods["serve"].initialise()
        pods["topics"].start().succeeds()
        send(kafka, simulate(FIRST - 1))
        pods["first-model"].says(f"{FIRST - 1} spectra have arrived")
        pods["serve"].says("waiting for a model")
        assert pods["serve"].process.poll() is None
        send(kafka, simulate(1, seed=1))
        pods["first-model"].succeeds()
        pods["watch"].initialise()
        pods["track"].initialise()
        for name in SERVICES:
            pods[name].succeeds().start()
        pods["viewer"].start()
        for name in (*SERVICES, "viewer"):
            pods[name].ready()
        send(kafka, simulate(LATER, seed=2, novelties=10))
        wait_until(lambda: len(read_all(kafka, "scores")) == FIRST + LATER)
        yield SimpleNamespace(kafka=kafka, node=node, objects=objects, pods=pods, values=values)


def versions(admin):
    return [
        json.loads(line)["version"] for line in admin.exec("novelty-broker", "models", "list", "--json").splitlines()
    ]


def test_the_first_model_takes_its_options_and_is_trained_once(site):
    model = json.loads(site.pods["admin"].exec("novelty-broker", "models", "show", "v1", "--json"))
    assert model["recipe"]["alert_rate"] == 0.02
    before = versions(site.pods["admin"])
    for job in ("first-model", "topics"):
        site.pods[job].start().succeeds()
    assert versions(site.pods["admin"]) == before


def test_sound_metrics_are_served_on_the_pods_address(site):
    check = [program("promtool", "install Debian's prometheus"), "check", "metrics"]
    for name in SERVICES:
        subprocess.run(check, input=site.pods[name].get("/metrics").content, check=True)
        assert f"port 9464 of {site.pods[name].ip}" in site.pods[name].log


def test_the_viewer_shows_the_alerts_under_the_name_of_its_service(site):
    alert = json.loads(read_all(site.kafka, "alerts")[0].value())
    service = site.objects["Service", "viewer"]["metadata"]["name"]
    for host in (service, f"{service}.sky.svc", "localhost"):
        wait_until(
            lambda host=host: alert["alert_id"] in site.pods["viewer"].get("/api/list", Host=f"{host}:8765").text
        )


def test_keda_measures_the_topic_and_the_group_that_serve_uses(site):
    trigger = site.objects["ScaledObject", "serve"]["spec"]["triggers"][0]["metadata"]
    admin, group = site.kafka.admin(), trigger["consumerGroup"]
    (member,) = admin.describe_consumer_groups([group])[group].result().members
    assert {place.topic for place in member.assignment.topic_partitions} == {trigger["topic"]}


def test_retraining_adds_a_version_that_waits_to_be_promoted(site):
    admin, serve = site.pods["admin"].start(), site.pods["serve"]
    assert "is still current" in site.pods["retrain"].start().succeeds().log
    first, second = versions(admin)
    assert first in serve.get("/metrics").text
    admin.exec("novelty-broker", "models", "promote", "v2")
    wait_until(lambda: second in serve.get("/metrics").text)
    assert admin.process.poll() is None


def test_every_query_of_the_dashboard_and_every_selector_of_the_rules_finds_data(site, tmp_path):
    rules = site.objects["PrometheusRule", "rules"]["spec"]
    jobs = [
        {
            "job_name": site.objects["Service", name]["metadata"]["name"],
            "static_configs": [{"targets": [site.pods[name].address], "labels": {"namespace": "sky"}}],
        }
        for name in SERVICES
    ]
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs, "rule_files": ["rules.yaml"]}
    (tmp_path / "prometheus.yml").write_text(yaml.dump(config))
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [rules["groups"][0] | {"interval": "1s"}]}))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus", "install Debian's prometheus"), f"--web.listen-address={address}"]
    command += [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]

    def values(query):
        with suppress(OSError, json.JSONDecodeError), local_session() as session:
            answer = session.get(f"http://{address}/api/v1/query", params={"query": query}).json()
            return [float(series["value"][1]) for series in answer["data"]["result"]]

    with running(command, tmp_path / "log"):
        wait_until(lambda: values("sum(up)") == [len(SERVICES)])
        send(site.kafka, simulate(LATER, seed=3, novelties=10))
        produce(site.kafka, "spectra", [b"no spectrum"])
        wait_until(lambda: values("sum(increase(novelty_broker_rejections_total[1h])) > 0"))

        (dashboard,) = map(json.loads, site.objects["ConfigMap", "dashboard"]["data"].values())
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        queries = [query.replace("$__rate_interval", "10m") for query in queries]
        queries += re.findall(r"\w+\{.*?\}", " ".join(rule["expr"] for rule in rules["groups"][0]["rules"]))
        for query in queries:
            print(query)
            wait_until(lambda query=query: (found := values(query)) and all(map(math.isfinite, found)), 30)
        assert values('ALERTS{alertstate="firing"}') == []


def test_the_registry_can_be_a_bucket(site, bucket, model):
    credentials = {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    site.node.secrets["store"] = credentials
    values = site.values | {
        "registry": {"url": bucket, "endpoint": os.environ["AWS_ENDPOINT_URL"], "existingSecret": "store"},
        "extraEnv": [{"name": "AWS_EC2_METADATA_DISABLED", "value": "true"}],
        "kafka": site.values["kafka"] | {"topicPrefix": "bucket.", "topics": {}},
    }
    version, templates = Registry(bucket).add(model), pod_templates(render(values))
    Pod(site.node, templates["topics"]["spec"]).start().succeeds()
    serve = Pod(site.node, templates["serve"]["spec"]).initialise().succeeds().start().ready()
    assert version in serve.get("/metrics").text
    assert serve.stop() == 0


def test_each_server_stops_within_its_grace_period_and_no_log_has_the_password(site):
    for name in (*SERVICES, "viewer"):
        assert site.pods[name].stop() == 0
        assert PASSWORD not in site.pods[name].log
        site.pods[name].start()
    for name in (*SERVICES, "viewer"):
        site.pods[name].ready()
