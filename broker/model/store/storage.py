"""Nested dataclasses and named tuples of arrays, to and from one flat mapping, so that no model is pickled."""

import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from hashlib import sha256
from typing import Any, TypeVar, get_args, get_type_hints

from numpy.typing import NDArray

Parts = TypeVar("Parts")


def flatten(parts: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Every array by its dotted path. A part that is None has none."""
    if _has_parts(type(parts)):
        nested = (flatten(getattr(parts, name), f"{prefix}{name}.") for name in get_type_hints(type(parts)))
        return {name: array for arrays in nested for name, array in arrays.items()}
    return {} if parts is None else {prefix.removesuffix("."): parts}


def unflatten(kind: type[Parts], arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> Parts:
    """The inverse of `flatten`."""
    values: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        path, part = prefix + name, next(filter(_has_parts, (hint, *get_args(hint))), None)
        if not isinstance(part, type):
            values[name] = arrays[path]
        elif part is hint or any(key.startswith(f"{path}.") for key in arrays):
            values[name] = unflatten(part, arrays, f"{path}.")
        else:
            values[name] = None
    return kind(**values)


def _has_parts(kind: object) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")


def checksum(manifest: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> str:
    """SHA-256 of a manifest, as plain JSON data, and its arrays. It leaves out what names and dates a version."""
    content = {key: value for key, value in manifest.items() if key not in ("version", "created_at", "checksum")}
    digest = sha256(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
