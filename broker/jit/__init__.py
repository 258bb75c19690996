"""The one way in which per-pixel loops are compiled."""

import re
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib import import_module
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, because they mark bad pixels.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function on first use and cache it on disk.

    A kernel holds copies of the kernels and constants that it imports, yet numba checks only its own file for changes.
    It files the cache under the function's qualified name, so that name is made to change with the imports too.
    """
    function.__qualname__ += f"_{_digest(function.__module__)[:8]}"
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def borrowing_kernel(function: Function) -> Function:
    """A kernel that makes no array of its own, and so is spared the atomic counting of references to its arguments."""
    return kernel(function, _nrt=False)


@cache
def _digest(module: str) -> str:
    """Of a module's source, and that of all the package's modules that it imports."""
    package, source = module.partition(".")[0], Path(getfile(import_module(module))).read_text("utf-8")
    imported = re.findall(rf"^from ({package}\.[\w.]+) import", source, re.MULTILINE)
    return sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()
