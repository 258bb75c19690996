"""Compiled kernels that are built into an image, for a node whose processor is not known until it starts.

numba files compiled code under the exact model and features of the processor, and will not read a folder that it cannot
write to. So the image holds caches for two standard instruction sets, and a process borrows the better it can run.
This runs as Python starts, before numba is imported, and so uses the standard library only.
"""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

PORTABLE, VECTORISED = "generic", "x86-64-v3"
"""LLVM's names. A third set for AVX-512 (x86-64-v4) was measured to save only 3% more."""
VECTORISED_FLAGS = {
    *("cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"),
    *("abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"),
}


def best_target(cpuinfo: Path = Path("/proc/cpuinfo")) -> str:
    with cpuinfo.open() as lines:
        flags = next((set(line.split()) for line in lines if line.startswith("flags")), set())
    return VECTORISED if flags >= VECTORISED_FLAGS else PORTABLE


def numba_settings(target: str, cache: Path | str) -> dict[str, str]:
    return {"NUMBA_CPU_NAME": target, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(cache)}


def borrow(built: str) -> None:
    """Point numba at links to the built kernels, in a private folder where it can add any that are missing."""
    if "NUMBA_CACHE_DIR" in os.environ:  # A parent process has done so, or the user has other plans.
        return
    target = best_target()
    cache = tempfile.mkdtemp(prefix="kernels-")
    atexit.register(shutil.rmtree, cache, ignore_errors=True)
    for source in Path(built, target).glob("*/*"):
        link = Path(cache, source.parent.name, source.name)
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(source)
    os.environ.update(numba_settings(target, cache))
