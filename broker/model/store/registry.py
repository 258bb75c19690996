"""Immutable model versions in a folder or a bucket, and a record of which one is current.

    v2-1f0c9a7e/arrays.npz       the numbers
    v2-1f0c9a7e/manifest.json    written last and atomically: a version exists once it does
    promoted.json                the versions promoted and not rolled back, the current one last

A version's name holds its checksum, so two trainers can never write different models under one name.
"""

import io
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from broker.model.frozen import Model
from broker.model.manifest import FORMAT_VERSION, Manifest
from broker.model.store.files import Folder
from broker.model.store.migrations import migrate
from broker.model.store.promotions import Promotions
from broker.model.store.versions import arrays_of, checksum, opened, sealed
from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

STARTER = Path(__file__).parents[1] / "starter"
"""A registry with one version. models/build_starter.py writes it."""
_VERSION = re.compile(r"v(\d+)-[0-9a-f]{8}")


def load_model(registry: str | PathLike[str] | None = None, version: str | None = None) -> Model:
    """A registry's current model, or the version named."""
    return Registry(default_registry() if registry is None else registry).load(version)


def default_registry() -> str:
    """The folder `models`, or the starter until that holds a model."""
    if Registry("models").versions():
        return "models"
    log.warning(
        "There is no model in ./models, so this uses the starter model, which is sharpest for SDSS. "
        "`novelty-broker train` makes one for your own survey."
    )
    return str(STARTER)


class Registry:
    """The models at a path or an fsspec URL, such as s3://bucket/models."""

    def __init__(self, url: str | PathLike[str]) -> None:
        self._folder = Folder(url)
        self._promotions = Promotions(self._folder, self.versions)
        self.name, self.address = self._folder.name, self._folder.address

    def versions(self) -> list[str]:
        """Every complete version, oldest first."""
        names = filter(_VERSION.fullmatch, self._folder.entries())
        complete = [name for name in names if self._folder.exists(f"{name}/manifest.json")]
        return sorted(complete, key=lambda name: (_number(name), name))

    def current(self) -> str | None:
        """The version that scores, or None in an empty registry."""
        return self._promotions.current()

    def manifest(self, version: str | None = None) -> Manifest:
        version = self._resolve(version)
        with self._intact(version):
            return Manifest.model_validate(migrate(self._stored_manifest(version), {})[0])

    def load(self, version: str | None = None) -> Model:
        """A version, checked against its checksum."""
        version = self._resolve(version)
        with self._intact(version):
            manifest = self._stored_manifest(version)
            arrays = dict(np.load(io.BytesIO(self._folder.read(f"{version}/arrays.npz")), allow_pickle=False))
            found = checksum(manifest, arrays)
            if found != manifest["checksum"] or manifest["version"] != version or not version.endswith(found[:8]):
                raise ValueError("its contents do not match its checksum")
            return opened(manifest, arrays)

    def add(self, model: Model) -> str:
        """Store a model as a new version. The first becomes current; later ones wait for `promote`."""
        earlier, model = self.versions(), sealed(model)
        if len(earlier) == 1:  # Its trainer may have died before it could make it current.
            self._promotions.begin_with(earlier[0])
        version = f"v{_number(earlier[-1]) + 1 if earlier else 1}-{model.manifest.checksum[:8]}"
        arrays = io.BytesIO()
        np.savez(arrays, allow_pickle=False, **arrays_of(model))
        self._folder.write(f"{version}/arrays.npz", arrays.getvalue())
        manifest = model.manifest.model_copy(update={"version": version})
        self._folder.write(f"{version}/manifest.json", manifest.model_dump_json(indent=1).encode())
        if not earlier:
            self._promotions.begin_with(version)
        return version

    def promote(self, version: str) -> str:
        """Make a version current, if it loads."""
        return self._promotions.promote(self.load(version).version)

    def rollback(self) -> str:
        """Undo the last promotion, if the version before it loads."""
        return self._promotions.rollback(check=self.load)

    def _stored_manifest(self, version: str) -> dict[str, Any]:
        stored: dict[str, Any] = json.loads(self._folder.read(f"{version}/manifest.json"))
        if stored["format_version"] > FORMAT_VERSION:
            raise BrokerError(f"model {version} has format {stored['format_version']}: upgrade novelty-broker")
        return stored

    def _resolve(self, version: str | None) -> str:
        """The full name of the current version, or of one given in full or by its number."""
        version = version or self.current()
        if version is None:
            raise BrokerError(f"there is no model in {self.name}: run `novelty-broker train` first")
        versions = self.versions()
        matches = [name for name in versions if version in (name, f"v{_number(name)}", str(_number(name)))]
        if len(matches) != 1:
            problem = "more than one" if matches else "no"
            raise BrokerError(f"{self.name} has {problem} version {version}. It has: {', '.join(versions) or 'none'}")
        return matches[0]

    @contextmanager
    def _intact(self, version: str) -> Iterator[None]:
        try:
            yield
        except BrokerError:
            raise
        except Exception as error:  # one wrong bit can make zipfile or numpy raise almost anything
            cause = (str(error) or repr(error)).splitlines()[0]
            raise BrokerError(f"model {version} in {self.name} is damaged: {cause}") from error


def _number(version: str) -> int:
    return int(version[1:].partition("-")[0])
