"""A digest of all that numba builds into a kernel: its code, and the kernels, constants and tuples that it names."""

from collections.abc import Iterator
from enum import EnumType
from hashlib import sha256
from inspect import iscode, ismodule
from types import CodeType
from typing import Any, get_args, get_type_hints

import numba
import numpy as np


def fingerprint(kernel: Any) -> str:
    parts: list[object] = [numba.__version__]
    for each in kernels_in(kernel):
        function = each.function
        types = get_type_hints(function).values()
        parts.append(_plain([function.__code__, function.__defaults__, *each.options.items(), *types, *_named(each)]))
    return sha256(repr(parts).encode()).hexdigest()[:8]


def kernels_in(kernel: Any) -> list[Any]:
    """The kernel, and those that it calls, directly or not."""
    found = [kernel]
    for each in found:
        found += dict.fromkeys(value for value in _named(each) if type(value) is type(kernel) and value not in found)
    return found


def _named(kernel: Any) -> Iterator[Any]:
    """What the names in its code may stand for: in its module, or in a module that it names."""
    names, namespace = _names(kernel.function.__code__), kernel.function.__globals__
    modules = [vars(namespace[name]) for name in names if ismodule(namespace.get(name)) and namespace[name] is not np]
    return (each[name] for each in (namespace, *modules) for name in names if name in each)


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for inner in code.co_consts if iscode(inner) for name in _names(inner))]


def _plain(value: Any) -> object:
    """The value in a form that prints whole, and alike in every process."""
    match value:
        case CodeType():
            return value.co_code, value.co_names, value.co_varnames, _plain(value.co_consts)
        case np.ndarray():
            return value.dtype, value.shape, value.tobytes()
        case tuple() | list():
            return _plain(type(value)), [_plain(each) for each in value]
        case set() | frozenset():
            return sorted(map(repr, value))
        case EnumType():
            return list(value.__members__.items())
    if hasattr(value, "_fields"):  # A class of named tuples.
        return value, _plain([*get_type_hints(value).items(), *value._field_defaults.items()])
    if arguments := get_args(value):
        return _plain(arguments)
    return (getattr(value, "__module__", None), value.__name__) if hasattr(value, "__name__") else value
