"""Give unused memory back to the system. Only glibc needs telling."""

import ctypes
import sys

LARGE_BYTES = 8 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def release_memory() -> None:
    """Otherwise glibc keeps what a thread has freed, in arenas that other threads may never use."""
    _tell_glibc("malloc_trim", 0)


def release_large_arrays_at_once() -> None:
    """From now on. Otherwise each arena keeps up to 64 MB at its end, which `release_memory` does not reach."""
    _tell_glibc("mallopt", _M_MMAP_THRESHOLD, LARGE_BYTES)
    _tell_glibc("mallopt", _M_TRIM_THRESHOLD, 2 * LARGE_BYTES)


def _tell_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
