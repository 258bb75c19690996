"""The one way in which per-pixel loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, because they mark bad pixels.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile a function on first use and cache it on disk."""
    return cast(
        Function,
        numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function),
    )
