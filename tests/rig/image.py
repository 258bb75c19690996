"""The image, built with buildah and run without a container engine. Both need root."""

import json
import os
import shlex
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

from tests.parts import ROOT, missing, program


def _debian():
    """A root file system with Python, for machines that cannot pull an image. It trusts what this machine trusts."""
    folder = ROOT / ".cache" / "debian"
    if not folder.exists():
        debootstrap = program("debootstrap", "install it (Debian: debootstrap)")
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            options = ["--variant=minbase", "--include=python3,python3-venv,ca-certificates"]
            subprocess.run([debootstrap, *options, "bookworm", f"{scratch}/root"], check=True)
            shutil.rmtree(f"{scratch}/root/var/cache/apt/archives")
            Path(scratch, "root").rename(folder)
    return folder


class Image:
    """Builds the Dockerfile in a folder. `root` is the result's file system, and `config` what it says of itself."""

    def __init__(self, folder, context=ROOT):
        if os.geteuid():
            missing("the image is built and run as root only")
        storage = ["--storage-driver", "vfs", "--root", folder / "storage", "--runroot", folder / "run"]
        self._buildah = [program("buildah", "install it (Debian: buildah)"), *storage]
        base, bundle = self._run("from", "scratch"), "/etc/ssl/certs/ca-certificates.crt"
        self._run("add", base, _debian(), "/")
        self._run("add", base, ssl.get_default_verify_paths().cafile or bundle, bundle)
        self._run("config", "--env", f"PIP_CERT={bundle}", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
        self._run("commit", "--rm", base, "localhost/base")
        options = ["--isolation", "chroot", "--pull-never", "--build-arg", "BASE=localhost/base"]
        self._run("build", *options, "--tag", "localhost/novelty-broker", context)
        container = self._run("from", "--pull-never", "localhost/novelty-broker")
        self.root = Path(self._run("mount", container))
        self.config = json.loads(self._run("inspect", container))["OCIv1"]["config"]

    def _run(self, *arguments):
        result = subprocess.run([*self._buildah, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout.strip()

    def command(self, arguments, env, mounts):
        """What runs a command as the image's user, on a read-only root. `mounts` maps a path to (source, read_only)."""
        steps = [["mount", "--bind", "-o", "ro", self.root, self.root]]
        steps += [["mount", "--rbind", path, f"{self.root}{path}"] for path in ("/dev", "/proc", "/sys")]
        for path, (source, read_only) in mounts.items():
            target = Path(f"{self.root}{path}")
            if not (target.exists() or path.startswith("/proc")):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.mkdir() if Path(source).is_dir() else target.touch()
            steps.append(["mount", "--bind", "-o", "ro" if read_only else "rw", source, target])
        variables = [*self.config["Env"], *(f"{name}={value}" for name, value in env.items())]
        steps.append(
            ["exec", "chroot", "--userspec", self.config["User"], self.root, "env", "-i", *variables, *arguments]
        )
        return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps)]
