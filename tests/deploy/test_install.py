"""The chart on a real API server, in a namespace that enforces the restricted Pod Security level."""

import pytest

from tests.rig.kafka import wait_until
from tests.rig.kubernetes import CHART, EVERYTHING, ApiServer, pod_templates, render

# Stand-ins, which take any fields: the operators' own definitions are not part of this project.
CUSTOM = {
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
}
SECURED = {"kafka": {"existingSecret": "kafka"}, "keda": {"enabled": True, "triggerAuthentication": "kafka"}}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        server.start()
        for kind, api_version in CUSTOM.items():
            (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
            spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
            definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
            server.call(
                "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition
            ).raise_for_status()
            wait_until(lambda path=f"/apis/{api_version}/{plural}": server.call("GET", path).ok)
        yield server


def restricted(api, name):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}}).raise_for_status()
    return ["--namespace", name]


def test_install_upgrade_roll_back_and_uninstall(api):
    namespace = restricted(api, "sky")

    def images(group, plural):
        items = api.call("GET", f"/apis/{group}/v1/namespaces/sky/{plural}").json()["items"]
        containers = (item["spec"]["template"]["spec"]["containers"][0] for item in items)
        return sorted((container["name"], container["image"]) for container in containers)

    def state():
        return images("apps", "deployments"), images("batch", "jobs")

    installed = api.helm("install", "novelty-broker", CHART, *namespace)
    assert "PodSecurity" not in installed.stderr
    assert "rollout status deploy/novelty-broker-serve" in installed.stdout
    first = state()
    assert [name for name, _ in first[0]] == ["admin", "serve", "track", "watch"]

    upgraded = api.helm("upgrade", "novelty-broker", CHART, *namespace, values=EVERYTHING | {"image": {"tag": "next"}})
    assert "PodSecurity" not in upgraded.stderr
    assert state() == (
        [(name, "novelty-broker:next") for name in ("admin", "serve", "track", "viewer", "watch")],
        [(name, "novelty-broker:next") for name in ("first-model", "topics")],
    )
    scaler = "/apis/keda.sh/v1alpha1/namespaces/sky/scaledobjects/novelty-broker-serve"
    assert api.call("GET", scaler).ok

    api.helm("rollback", "novelty-broker", 1, *namespace)
    assert state() == first
    assert api.call("GET", scaler).status_code == 404

    api.helm("uninstall", "novelty-broker", *namespace)
    assert state() == ([], [])
    claim = api.call("GET", "/api/v1/namespaces/sky/persistentvolumeclaims/novelty-broker-registry").json()
    assert "deletionTimestamp" not in claim["metadata"]
    api.helm("install", "novelty-broker", CHART, *namespace)
    assert state() == first


@pytest.mark.parametrize("registry", [{}, {"url": "s3://bucket", "existingSecret": "store"}], ids=["volume", "bucket"])
def test_every_pod_is_admitted(api, registry):
    name, values = f"admission-{len(registry)}", EVERYTHING | SECURED | {"registry": registry}
    api.helm("install", "novelty-broker", CHART, *restricted(api, name), values=values)

    def create(template):
        pod = template | {"metadata": template["metadata"] | {"generateName": "pod-"}}
        return api.call("POST", f"/api/v1/namespaces/{name}/pods?dryRun=All&fieldValidation=Strict", pod)

    for template in pod_templates(render(values, namespace=name)).values():
        answer = create(template)
        assert answer.ok, answer.text
    template["spec"]["securityContext"]["runAsUser"] = 0
    assert "violates PodSecurity" in create(template).text
