"""Helm, and a real API server on 127.0.0.1. There is no kubelet: tests/rig/pods.py runs what the chart describes."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import requests
import yaml

from tests.parts import ROOT, program
from tests.rig.kafka import free_port, wait_until

CHART = ROOT / "helm"
OPTIONAL = ("viewer", "retrain", "serviceMonitor", "prometheusRule", "dashboard", "networkPolicy", "keda")
EVERYTHING = {part: {"enabled": True} for part in OPTIONAL}


def _tool(name):
    return program(name, "run .ci/install, or install conda-forge's kubernetes-helm, kubernetes-server and etcd")


def helm(*arguments, values=None, check=True):
    more = [] if values is None else ["--values", "-"]
    command = [_tool("helm"), *map(str, arguments), *more]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def render(values=None, release="novelty-broker", namespace="sky"):
    """The chart's objects, by kind and component."""
    text = helm("template", release, CHART, "--namespace", namespace, values=values).stdout
    objects = filter(None, yaml.safe_load_all(text))
    return {(each["kind"], each["metadata"]["labels"]["app.kubernetes.io/component"]): each for each in objects}


def pod_templates(objects):
    """The pod of each workload, by component."""
    specs = {name: each["spec"] for (kind, name), each in objects.items() if kind in ("Deployment", "Job", "CronJob")}
    return {name: spec.get("jobTemplate", {"spec": spec})["spec"]["template"] for name, spec in specs.items()}


@contextmanager
def running(command, log, **options):
    """A server that is killed when the block ends."""
    with (
        log.open("w") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as server,
    ):
        try:
            yield server
        finally:
            server.kill()


def local_session():
    """For HTTP on this machine, whatever proxy the environment names."""
    session = requests.Session()
    session.trust_env = False
    return session


class ApiServer(ExitStack):
    """etcd and kube-apiserver, which run from `start` to the end of the `with` block."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._token, self._port = folder, secrets.token_hex(), free_port()
        self._url, self._certificate = f"https://127.0.0.1:{self._port}", folder / "apiserver.crt"

    def start(self):
        folder, (clients, peers) = self._folder, (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = [_tool("etcd"), f"--data-dir={folder}/etcd", f"--initial-cluster=default={peers}"]
        etcd += [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
        etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
        self.enter_context(running(etcd, folder / "etcd.log"))

        key, tokens, log = folder / "accounts.key", folder / "tokens.csv", folder / "apiserver.log"
        subprocess.run([program("openssl", "install OpenSSL"), "genrsa", "-out", key], check=True, capture_output=True)
        tokens.write_text(f"{self._token},tester,1,system:masters\n")
        options = {
            "etcd-servers": clients,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self._port,
            "cert-dir": folder,
            "token-auth-file": tokens,
            "service-cluster-ip-range": "192.0.2.0/24",  # Only handed out: nothing connects to it.
            "service-account-issuer": self._url,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
        }
        command = [_tool("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())]
        server = self.enter_context(running(command, log))

        def ready():
            assert server.poll() is None, log.read_text()[-3000:]
            with suppress(OSError):
                return self.call("GET", "/readyz").ok

        wait_until(ready, 180)

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self._token}"}
        with local_session() as session:
            return session.request(method, self._url + path, json=body, headers=headers, verify=str(self._certificate))

    def helm(self, *arguments, **options):
        """Helm, with no configuration that could point it at another cluster."""
        access = ["--kube-apiserver", self._url, "--kube-token", self._token, "--kube-ca-file", self._certificate]
        return helm("--kubeconfig", "/dev/null", *access, *arguments, **options)
