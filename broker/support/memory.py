"""Give unused memory back to the system."""

import ctypes
import sys


def release_memory() -> None:
    """Otherwise glibc keeps what a thread has freed, in arenas that other threads may never use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
