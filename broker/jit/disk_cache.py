"""Where numba keeps compiled kernels, and the clearing of those that are out of date."""

import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from inspect import getfile
from pathlib import Path
from typing import Any

import numba

_FILE = re.compile(r"(?P<module>\w+)\.(?P<name>\w+)_[0-9a-f]{8}-\d+\.py\w+(\.\d+\.nbc|\.nbi)")


def cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """A dispatcher that keeps its code on disk, or None if no folder can be written to."""
    try:
        dispatcher = numba.njit(function, cache=True, **options)
    except RuntimeError:
        try:
            numba.config.CACHE_DIR = str(_private_folder())
            dispatcher = numba.njit(function, cache=True, **options)
        except (RuntimeError, OSError):
            return None
    remove(_stale_files(dispatcher))
    return dispatcher


def _private_folder() -> Path:
    """The last resort, for a user who can write neither to the install nor to a home."""
    folder = Path(tempfile.gettempdir(), f"novelty-broker-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not this user's alone, and its code would be run")
    return folder


def files_of(dispatcher: Any) -> list[Path]:
    folder = dispatcher.stats.cache_path
    return list(Path(folder).glob(f"*.{dispatcher.py_func.__qualname__}-*.nb[ic]")) if folder else []


def remove(files: Iterable[Path]) -> None:
    for path in files:
        with suppress(OSError):  # The install may be read-only.
            path.unlink()


def _stale_files(dispatcher: Any) -> Iterable[Path]:
    """What was compiled from earlier forms of this kernel, and from kernels and modules that are gone.

    The packages around it are searched too, because one may have no kernel left to do that.
    """
    function, source = dispatcher.py_func, Path(getfile(dispatcher.py_func))
    current = f"{source.stem}.{function.__qualname__}-{function.__code__.co_firstlineno}."
    around = {each / "__pycache__": each for each in source.parents if (each / "__init__.py").exists()}
    for folder, package in (around | {Path(dispatcher.stats.cache_path): source.parent}).items():
        for path in folder.glob("*.nb[ic]"):
            if (file := _FILE.fullmatch(path.name)) and not path.name.startswith(current):
                module = package / f"{file['module']}.py"
                replaced = file["name"] == function.__name__ or file["name"] not in function.__globals__
                if (module == source and replaced) or not module.exists():
                    yield path
