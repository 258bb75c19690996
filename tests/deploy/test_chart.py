"""What the chart renders, and what it refuses."""

import json

import kubernetes_validate
import pytest
import yaml

from broker.stream.runtime.signals import GRACE_SECONDS
from tests.parts import ROOT
from tests.rig.kubernetes import CHART, EVERYTHING, helm, pod_templates, render

BUCKET = {"registry": {"url": "s3://bucket/models", "endpoint": "http://store:8333", "existingSecret": "store"}}


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def arguments(values, component):
    return pod_templates(render(values))[component]["spec"]["containers"][0]["args"]


def test_it_renders_with_no_values():
    helm("lint", "--strict", CHART)
    objects = render()
    assert set(pod_templates(objects)) == {"serve", "watch", "track", "admin", "topics", "first-model"}
    assert objects["PersistentVolumeClaim", "registry"]["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"


def test_the_chart_has_the_version_of_the_package():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"\n' in (ROOT / "pyproject.toml").read_text()


def test_objects_fit_the_schemas_of_kubernetes(everything):
    for each in everything.values():
        if not each["apiVersion"].startswith(("keda.sh", "monitoring.coreos.com")):
            kubernetes_validate.validate(each, "1.34", strict=True)


def test_every_pod_is_closed_up_and_has_time_to_stop(everything):
    for component, template in pod_templates(everything).items():
        spec = template["spec"]
        assert spec["enableServiceLinks"] is False
        assert spec["automountServiceAccountToken"] is False
        assert spec["terminationGracePeriodSeconds"] > GRACE_SECONDS or component == "admin"
        for container in spec["containers"] + spec.get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]
            writable = {mount["mountPath"] for mount in container["volumeMounts"] if not mount.get("readOnly")}
            assert writable == {"/tmp"} | ({"/models"} if component in ("admin", "first-model", "retrain") else set())


@pytest.mark.parametrize("component", ["watch", "track"])
def test_two_instances_never_overlap(everything, component):
    spec = everything["Deployment", component]["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})


@pytest.mark.parametrize(("component", "option"), [("track", "--index"), ("viewer", "--marks")])
def test_storage_gives_a_claim_that_holds_the_state(component, option):
    objects = render({component: {"enabled": True, "storage": {"size": "60Gi"}}})
    claim, spec = objects["PersistentVolumeClaim", component], pod_templates(objects)[component]["spec"]
    kubernetes_validate.validate(claim, "1.34", strict=True)
    assert {"name": "state", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}} in spec["volumes"]
    assert {"name": "state", "mountPath": "/state"} in spec["containers"][0]["volumeMounts"]
    assert any(argument.startswith(f"{option}=/state/") for argument in spec["containers"][0]["args"])


def test_selectors_pick_the_pods_and_services_that_they_are_meant_to(everything):
    def picked(selector, objects):
        return {name for name, each in objects.items() if selector.items() <= each["metadata"]["labels"].items()}

    pods, services = pod_templates(everything), {n: each for (k, n), each in everything.items() if k == "Service"}
    for name, service in services.items():
        assert picked(service["spec"]["selector"], pods) == {name}
    assert picked(everything["PodDisruptionBudget", "serve"]["spec"]["selector"]["matchLabels"], pods) == {"serve"}
    assert picked(everything["NetworkPolicy", "pods"]["spec"]["podSelector"]["matchLabels"], pods) == set(pods)
    monitor = everything["ServiceMonitor", "metrics"]["spec"]
    (port,) = (endpoint["port"] for endpoint in monitor["endpoints"])
    scraped = picked(monitor["selector"]["matchLabels"], services)
    assert {name for name in scraped if services[name]["spec"]["ports"][0]["name"] == port} == {
        "serve",
        "watch",
        "track",
    }


@pytest.mark.parametrize(
    ("values", "together"), [({}, True), (BUCKET, False), ({"registry": {"accessMode": "ReadWriteMany"}}, False)]
)
def test_pods_share_a_node_only_if_their_volume_demands_it_and_can_then_be_drained(values, together):
    objects = render(values)
    assert ("affinity" in pod_templates(objects)["serve"]["spec"]) == together
    assert objects["PodDisruptionBudget", "serve"]["spec"]["maxUnavailable"] == ("100%" if together else 1)


@pytest.mark.parametrize("values", [BUCKET, {"registry": {"existingClaim": "mine"}}])
def test_no_claim_is_made_for_a_registry_that_exists(values):
    assert ("PersistentVolumeClaim", "registry") not in render(values)


def test_retraining_promotes_only_when_told_to():
    assert arguments(EVERYTHING, "retrain") == ["train", "--since=24h"]
    assert "--promote" in arguments({"retrain": {"enabled": True, "options": {"promote": True}}}, "retrain")


def test_serve_can_keep_to_familiar_spectra():
    assert arguments({"serve": {"options": {"familiar-only": True}}}, "serve") == ["serve", "--familiar-only"]


def test_options_arrive_as_they_were_written():
    options = {"a": 1_000_000, "b": 0.00001, "c": ["x y", "$(HOME)"], "d": 0, "e": None}
    expected = ["serve", "--a=1000000", "--b=0.00001", "--c=x y", "--c=$$(HOME)", "--d=0"]
    assert arguments({"serve": {"options": options}}, "serve") == expected


def test_a_role_can_have_its_own_secret_with_other_keys():
    keys = {"sasl.username": None, "sasl.password": None, "ssl.key.pem": "user.key"}
    pods = pod_templates(
        render({"kafka": {"existingSecret": "all", "secretKeys": keys}, "watch": {"kafkaSecret": "own"}})
    )
    for component, name in {"serve": "all", "watch": "own"}.items():
        spec = pods[component]["spec"]
        assert {"name": "kafka", "secret": {"secretName": name}} in spec["volumes"]
        files = [variable for variable in spec["containers"][0]["env"] if variable["name"].endswith("_FILE")]
        assert files == [{"name": "NOVELTY_BROKER_KAFKA_SSL_KEY_PEM_FILE", "value": "/etc/kafka/user.key"}]


def test_the_network_policy_opens_only_what_is_used():
    values = BUCKET | {"kafka": {"bootstrap": "a:9093, b:9094"}, "networkPolicy": {"enabled": True}}
    policy = render(values)["NetworkPolicy", "pods"]["spec"]
    assert {each["port"] for each in policy["egress"][0]["ports"]} == {53, 9093, 9094, 8333}
    assert [rule["ports"] for rule in policy["ingress"]] == [[{"port": 9464}]]
    closed = render({"networkPolicy": {"enabled": True, "metricsFrom": []}})["NetworkPolicy", "pods"]["spec"]
    assert "ingress" not in closed
    assert "Ingress" in closed["policyTypes"]


def test_keda_alone_sets_the_replicas(everything):
    serve = everything["Deployment", "serve"]
    assert "replicas" not in serve["spec"]
    assert everything["ScaledObject", "serve"]["spec"]["scaleTargetRef"]["name"] == serve["metadata"]["name"]


def test_two_releases_share_no_name_and_no_series():
    first, second = (render(EVERYTHING, release) for release in ("desi", "s" * 53))
    for key, each in second.items():
        assert first[key]["metadata"]["name"] != each["metadata"]["name"]
        assert len(each["metadata"]["name"]) <= (52 if key[0] == "CronJob" else 63)
    (dashboard,) = map(json.loads, first["ConfigMap", "dashboard"]["data"].values())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [rule["expr"] for rule in first["PrometheusRule", "rules"]["spec"]["groups"][0]["rules"]]
    for query in queries:
        assert query.count("{") == query.count('{namespace="sky",job=') == query.count('"desi-novelty-broker-') > 0


def test_alerts_can_be_dropped_changed_and_linked():
    choices = {"enabled": True, "disabled": ["NoveltyBrokerDrift"], "runbookUrl": "https://example.org/runbook"}
    choices["overrides"] = {"NoveltyBrokerLagging": {"for": "1h", "labels": {"team": "night"}}}
    group = render({"prometheusRule": choices, "watch": {"enabled": False}})["PrometheusRule", "rules"]["spec"][
        "groups"
    ]
    rules = {rule["alert"]: rule for rule in group[0]["rules"]}
    assert not rules.keys() & {"NoveltyBrokerDrift", "NoveltyBrokerWatchDown"}
    lagging = rules["NoveltyBrokerLagging"]
    assert (lagging["for"], lagging["labels"]) == ("1h", {"severity": "critical", "team": "night"})
    assert lagging["annotations"]["runbook_url"] == "https://example.org/runbook#noveltybrokerlagging"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"serve": {"replica": 3}}, "replica"),
        ({"watch": {"replicas": 2}}, "replicas"),
        ({"serve": {"options": {"metrics-port": 80}}}, "metrics-port"),
        ({"kafka": {"bootstrap": ""}}, "bootstrap"),
        ({"kafka": {"topics": {"spectrum": "x"}}}, "spectrum"),
        ({"kafka": {"settings": {"sasl.password": "hunter2"}}}, "sasl.password is a secret"),
        ({"registry": {"url": "/models"}}, "url"),
        ({"registry": {"url": "s3://bucket", "existingClaim": "mine"}}, "not both"),
        ({"keda": {"enabled": True}, "kafka": {"existingSecret": "kafka"}}, "keda.triggerAuthentication"),
        ({"keda": {"enabled": True, "maxReplicas": 1}}, "above keda.maxReplicas"),
        ({"prometheusRule": {"enabled": True, "disabled": ["Drift"]}}, "there is no alert Drift"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, named):
    result = helm("template", "sky", CHART, values=values, check=False)
    assert result.returncode != 0
    assert named in result.stderr
    assert "hunter2" not in result.stderr
