"""What is particular to the image. test_workloads.py runs every workload of the chart in it."""

import json
import subprocess
from collections import Counter

import pytest
import yaml

from broker.image.kernels import VECTORISED_FLAGS, best_target
from tests.parts import ROOT, shared
from tests.rig.kafka import environment, read_all, wait_until
from tests.rig.kubernetes import pod_templates, render
from tests.rig.pods import Node, Pod

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

POD_IP = {"fieldRef": {"fieldPath": "status.podIP"}}


@pytest.fixture
def node(image, tmp_path):
    with Node(image, tmp_path) as node:
        yield node


def inside(node, *arguments, env=None, mounts=None):
    places = {"/tmp": (node.folder(), False), "/models": (node.folder("models"), False)} | (mounts or {})
    result = subprocess.run(node.runtime.command(arguments, env or {}, places), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_it_is_the_charts_user_on_a_read_only_root(image, node):
    user = pod_templates(render())["serve"]["spec"]["securityContext"]["runAsUser"]
    assert inside(node, "id", "-u") == f"{user}\n"
    assert "Read-only file system" in inside(node, "sh", "-c", "! touch /var/tmp/file 2>&1")
    assert image.config["Entrypoint"] == ["novelty-broker"]


def test_every_package_is_pinned(node):
    def names(lines):
        return {line.lower().replace("_", "-") for line in lines.splitlines() if "==" in line}

    installed = names(inside(node, "pip", "freeze"))
    assert len(installed) > 30
    assert installed - names((ROOT / "constraints.txt").read_text()) == set()


@pytest.mark.parametrize(
    ("flags", "target"), [("", "generic"), (" ".join(VECTORISED_FLAGS), "x86-64-v3")], ids=["generic", "v3"]
)
def test_real_spectra_need_no_compiling_on_another_processor(node, kafka, tmp_path, flags, target):
    if target not in ("generic", best_target()):
        pytest.skip(f"this machine cannot run {target}")
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    mounts = {"/proc/cpuinfo": (tmp_path / "cpuinfo", True), "/data": (shared("data"), True)}
    env = environment(kafka) | {"NUMBA_DEBUG_CACHE": "1", "NOVELTY_BROKER_METRICS_HOST": "127.0.0.1"}
    assert inside(node, "python", "-c", "import numba; print(numba.config.CPU_NAME)", mounts=mounts) == f"{target}\n"
    for command in (
        "train /data/sdss/galaxies",
        "score /data/sdss/others /data/formats --output /tmp/scores.csv",
        "push /data/sdss /data/formats",
        "serve --exit-when-idle 0 --metrics-port 0",
        "watch --exit-when-idle 0 --metrics-port 0",
        "track --exit-when-idle 0 --metrics-port 0",
        "track /data/epochs --catalog /data/epochs/catalog.csv",
        "train --since 1h",
    ):
        said = inside(node, "novelty-broker", *command.split(), env=env, mounts=mounts)
        assert [line for line in said.splitlines() if "data saved" in line] == [], command
        assert "data loaded" in said or command.startswith(("push", "watch"))
    assert Counter(json.loads(each.value())["verdict"] for each in read_all(kafka, "scores"))["normal"] > 1500


def test_the_services_of_the_compose_file(node, kafka):
    """Compose itself needs an engine. Here each service of ours gets its command, environment and volumes."""
    laptop, pods = ROOT / "docs/laptop", {}
    for name, service in yaml.safe_load((laptop / "compose.yaml").read_text())["services"].items():
        if service["image"].startswith("novelty-broker"):
            volumes, mounts = [{"name": "scratch"}], [{"name": "scratch", "mountPath": "/tmp"}]
            for source, path, *_ in (each.split(":") for each in service["volumes"]):
                on_host, claim = (
                    {"hostPath": {"path": laptop / source}},
                    {"persistentVolumeClaim": {"claimName": source}},
                )
                volumes.append({"name": source} | (on_host if "/" in source else claim))
                mounts.append({"name": source, "mountPath": path})
            container = {
                "command": service.get("entrypoint", node.runtime.config["Entrypoint"]),
                "args": service["command"],
                "env": [{"name": k, "value": v} for k, v in (service["environment"] | environment(kafka)).items()],
                "volumeMounts": mounts,
                "ports": [{"containerPort": 8765 if name == "viewer" else 9464}],
            }
            container["env"].append({"name": "NOVELTY_BROKER_METRICS_HOST", "valueFrom": POD_IP})
            pods[name] = Pod(node, {"containers": [container], "volumes": volumes}).start()
    pods["topics"].succeeds()
    pods["first-model"].succeeds()
    for name in ("serve", "watch", "track"):
        pods[name].says("reading")
        assert pods[name].get("/metrics").ok
    wait_until(lambda: "simulated-" in pods["viewer"].get("/api/list").text, 240)
