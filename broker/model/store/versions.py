"""A model version to and from its stored form: a manifest of plain JSON data, and plain arrays. Nothing is pickled."""

import json
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

from broker.detect.phenomena.library import library_arrays, library_from
from broker.model.frozen import Model
from broker.model.manifest import FORMAT_VERSION, Manifest
from broker.model.phenomena import Phenomena
from broker.model.store.arrays import Arrays, from_arrays, to_arrays
from broker.model.store.migrations import migrate


def arrays_of(model: Model) -> Arrays:
    own = {name: array for each in model.populations.values() for name, array in to_arrays(each).items()}
    own["fingerprints"] = model.fingerprints
    return own | library_arrays(next(iter(model.populations.values())).phenomena.library)


def sealed(model: Model) -> Model:
    """The model with the format and the checksum under which this release stores it."""
    manifest = model.manifest.model_copy(update={"format_version": FORMAT_VERSION})
    digest = checksum(manifest.model_dump(mode="json"), arrays_of(model))
    return replace(model, manifest=manifest.model_copy(update={"checksum": digest}))


def opened(stored_manifest: dict[str, Any], stored_arrays: Arrays) -> Model:
    """The model that this release, or an earlier one, stored."""
    fields, arrays = migrate(stored_manifest, stored_arrays)
    manifest = Manifest.model_validate(fields)
    phenomena = Phenomena(manifest.phenomena, library_from(arrays))
    populations = (from_arrays(each, manifest.recipe, phenomena, arrays) for each in manifest.populations)
    model = Model(manifest, {population.name: population for population in populations})
    return replace(model, fingerprints=arrays.get("fingerprints", model.fingerprints))


def checksum(manifest: Mapping[str, Any], arrays: Arrays) -> str:
    """SHA-256 of a stored form. It leaves out what names and dates a version."""
    content = {key: value for key, value in manifest.items() if key not in ("version", "created_at", "checksum")}
    digest = sha256(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
