"""The one way in which per-pixel loops are compiled."""

import re
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib import import_module
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar, cast

from broker.jit.disk_cache import cache_for, is_saved
from broker.jit.nested import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

# NaN and infinity keep their meaning, because they mark bad pixels.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function on first use and cache it on disk.

    A kernel holds copies of the kernels and constants that it imports, yet numba checks only its own file for changes.
    It files the cache under the function's qualified name, so that name is made to change with the imports too.
    """
    function.__qualname__ += f"_{_digest(function.__module__)[:8]}"
    dispatcher = Kernel(function, targetoptions=_OPTIONS | options)
    dispatcher._cache = cache_for(function)  # as `cache=True` does, with numba's own
    return cast(Function, dispatcher)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. Its innermost loops must not write to an array.

    A loop that writes is compiled twice, and the arrays' addresses decide which copy runs. Reordered, the two would
    round differently, and the same data would not always give the same model.
    """
    return kernel(function, fastmath={"contract", "reassoc", "nsz"})


def is_compiled(function: Any) -> bool:
    """Whether a kernel has been called from Python, in this process or in one that cached it."""
    return bool(function.signatures) or is_saved(function._cache)


@cache
def _digest(module: str) -> str:
    """Of a module's source, and that of all the package's modules that it imports, directly or not."""
    modules = [module]
    for each in modules:
        imported = re.findall(rf"^from ({module.partition('.')[0]}\.[\w.]+) import", _source(each), re.MULTILINE)
        modules += [name for name in dict.fromkeys(imported) if name not in modules]
    return sha256("".join(map(_source, modules)).encode()).hexdigest()


@cache
def _source(module: str) -> str:
    return Path(getfile(import_module(module))).read_text("utf-8")
