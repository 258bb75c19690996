"""numba's cache of compiled kernels, made so that no state of the disk can stop a kernel from running."""

import os
import re
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, ClassVar

from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator, NullCache

_FILE = re.compile(r"(?P<module>\w+)\..*_(?P<digest>[0-9a-f]{8})-\d+\.py\w+(\.\d+\.nbc|\.nbi)")


class _TemporaryFolder(InTreeCacheLocator):  # type: ignore[misc]
    """The last resort, for a user who can write neither to the install nor to a home."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        super().__init__(function, source)
        self._subpath = self.get_suitable_cache_subpath(source)

    def get_cache_path(self) -> str:
        folder = Path(tempfile.gettempdir(), f"novelty-broker-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
            raise PermissionError(f"{folder} is not this user's alone, and its code would be run")
        return str(folder / self._subpath)


class _Locations(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes: ClassVar = [*CompileResultCacheImpl._locator_classes, _TemporaryFolder]


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Locations

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, UnpicklingError):
            return self._discard()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            _remove_stale(
                Path(self.cache_path), Path(self._py_func.__code__.co_filename), self._py_func.__qualname__[-8:]
            )
            super().save_overload(signature, compiled)
        except OSError:
            self._discard()

    def _discard(self) -> None:
        """The index is written first, and must not point to code that is damaged or was never saved."""
        with suppress(OSError):
            self.index.unlink()

    @property
    def index(self) -> Path:
        return Path(self.cache_path, f"{self._impl.filename_base}.nbi")


def cache_for(function: Callable[..., Any]) -> Any:
    """The cache of a function whose qualified name ends in a digest of its module. It keeps nothing if it cannot."""
    try:
        return _KernelCache(function)
    except RuntimeError:  # No folder can be written to.
        return NullCache()


def is_saved(kernel_cache: Any) -> bool:
    return isinstance(kernel_cache, _KernelCache) and kernel_cache.index.exists()


@cache
def _remove_stale(folder: Path, source: Path, digest: str) -> None:
    """Delete what was compiled from earlier forms of this module, and from modules that are gone.

    The packages around it are cleared too, because one may have no kernel left to do that.
    """
    around = {each / "__pycache__": each for each in source.parents if (each / "__init__.py").exists()}
    for cache_folder, package in (around | {folder: source.parent}).items():
        for path in cache_folder.glob("*.nb[ic]"):
            if name := _FILE.fullmatch(path.name):
                module = package / f"{name['module']}.py"
                if (module == source and name["digest"] != digest) or not module.exists():
                    with suppress(OSError):  # The install may be read-only.
                        path.unlink()
