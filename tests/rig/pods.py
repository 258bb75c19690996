"""Runs a pod's containers with the command, environment and volumes that its spec gives, as a kubelet would."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.parts import ROOT
from tests.rig.kafka import wait_until
from tests.rig.kubernetes import local_session, running


class Checkout:
    """Stands where an Image would: it runs this checkout's code, with each mount's path replaced by its folder."""

    def command(self, arguments, env, mounts):
        def outside(text):
            inside = max((path for path in mounts if f"{text}/".startswith(f"{path}/")), key=len, default=None)
            return f"{mounts[inside][0]}{text.removeprefix(inside)}" if inside else text

        variables = {name: outside(value) for name, value in ({"HOME": "/tmp", "TMPDIR": "/tmp"} | env).items()}
        variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        variables["PYTHONPATH"] = str(ROOT)
        return ["env", "-i", *(f"{name}={value}" for name, value in variables.items()), *map(outside, arguments)]


class Node(ExitStack):
    """Holds the claims and Secrets that pods share, and kills the pods when its `with` block ends."""

    def __init__(self, runtime, folder, secrets=None):
        super().__init__()
        self.runtime, self._folder, self.secrets = runtime, folder, secrets or {}

    def folder(self, name=None):
        """One that any user can write to. It is new unless it is named."""
        path = self._folder / name if name else Path(tempfile.mkdtemp(dir=self._folder))
        path.mkdir(exist_ok=True)
        path.chmod(0o777)
        return path

    def volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            return self.folder(claim["claimName"])
        if host := volume.get("hostPath"):
            return host["path"]
        folder = self.folder()
        for key, value in self.secrets[volume["secret"]["secretName"]].items() if "secret" in volume else ():
            (folder / key).write_text(value)
        return folder


class Pod:
    """Its network is a loopback address of its own, which also stands for 0.0.0.0."""

    def __init__(self, node, spec):
        self._node, self._spec, self.container = node, spec, spec["containers"][0]
        self._volumes = {volume["name"]: node.volume(volume) for volume in spec["volumes"]}
        self.scratch, self._log = self._volumes["scratch"], node.folder() / "log"
        self.ip = "127." + ".".join(str(1 + secrets.randbelow(250)) for _ in range(3))

    def _command(self, container, arguments=None):
        env = {}
        for source in container.get("envFrom", []):
            env |= self._node.secrets[source["secretRef"]["name"]]
        for variable in container["env"]:
            match variable:
                case {"value": value}:
                    env[variable["name"]] = _expanded(value)
                case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                    env[variable["name"]] = self.ip
                case {"valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}:
                    env[variable["name"]] = str(container["resources"]["limits"].get("cpu", os.cpu_count()))
                case _:
                    raise NotImplementedError(variable)
        arguments = arguments or map(_expanded, [*container.get("command", ["novelty-broker"]), *container["args"]])
        arguments = [str(argument).replace("0.0.0.0", self.ip) for argument in arguments]
        mounts = {m["mountPath"]: (self._volumes[m["name"]], m.get("readOnly")) for m in container["volumeMounts"]}
        return self._node.runtime.command(arguments, env, mounts)

    def _launch(self, container):
        command = self._command({"args": []} | container)
        self.process = self._node.enter_context(running(command, self._log, cwd=self.scratch))
        return self

    def initialise(self):
        """Start the init container. `succeeds` waits for it."""
        (container,) = self._spec["initContainers"]
        return self._launch(container)

    def start(self):
        return self._launch(self.container)

    def succeeds(self):
        assert self.process.wait(280) == 0, self.log
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(self._spec["terminationGracePeriodSeconds"])

    def exec(self, *arguments):
        result = subprocess.run(
            self._command(self.container, arguments), capture_output=True, text=True, cwd=self.scratch
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text):
        wait_until(lambda: text in self.log or not self._running(), 240)

    def _running(self):
        assert self.process.poll() is None, self.log
        return True

    @property
    def address(self):
        return f"{self.ip}:{self.container['ports'][0]['containerPort']}"

    def get(self, path, **headers):
        with local_session() as session:
            return session.get(f"http://{self.address}{path}", headers=headers, timeout=60)

    def ready(self):
        """Wait until each of its probes passes."""

        def passes(probe):
            assert probe["port"] == self.container["ports"][0]["name"]
            with suppress(OSError):
                return self._running() and self.get(probe["path"]).ok

        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            wait_until(lambda kind=kind: passes(self.container[kind]["httpGet"]), 240)
        return self


def _expanded(text):
    """Kubernetes and compose both read $$ as $."""
    return text.replace("$$", "$")
