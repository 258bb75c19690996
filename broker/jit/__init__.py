"""The one way in which per-pixel loops are compiled."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

from broker.jit.disk_cache import cached, files_of, remove
from broker.jit.fingerprint import fingerprint, kernels_in

Function = TypeVar("Function", bound=Callable[..., Any])


class Kernel:
    """A function that is compiled on first use. No state of its cache on disk can stop it from running."""

    def __init__(self, function: Callable[..., Any], fastmath: set[str]) -> None:
        update_wrapper(self, function)
        self.function = function
        # NaN and infinity keep their meaning, because they mark bad pixels.
        self.options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self.dispatcher(*arguments, **keywords)
        except (OSError, EOFError, UnpicklingError):  # The disk is full, or a file is damaged.
            for each in kernels_in(self):
                remove(files_of(each.dispatcher))
                each.dispatcher = numba.njit(each.function, **each.options)
            return self.dispatcher(*arguments, **keywords)

    @cached_property
    def dispatcher(self) -> Any:
        """Compiled code holds copies of the kernels and constants that it uses, so its name changes with them.

        numba files it under that name, and would itself notice only a change in the function's own file.
        """
        if numba.config.DISABLE_JIT:
            return np.errstate(all="ignore")(self.function)
        self.function.__qualname__ = f"{self.function.__name__}_{fingerprint(self)}"
        return cached(self.function, self.options) or numba.njit(self.function, **self.options)


# This lets one kernel call another.
typeof_impl.register(Kernel, lambda called, context: typeof_impl(called.dispatcher, context))


def kernel(function: Function) -> Function:
    """Compile a function on first use and cache it on disk."""
    return cast(Function, Kernel(function, {"contract"}))


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. Its innermost loops must not write to an array.

    A loop that writes is compiled twice, and the arrays' addresses decide which copy runs. Reordered, the two would
    round differently, and the same data would not always give the same model.
    """
    return cast(Function, Kernel(function, {"contract", "reassoc", "nsz"}))


def is_compiled(function: Any) -> bool:
    """Whether a kernel needs no more compiling, or has been cached by another process."""
    return bool(numba.config.DISABLE_JIT or function.dispatcher.signatures or files_of(function.dispatcher))
