"""Keep one input's unexpected error from costing the others of its batch, and from hiding a failure of the machine."""

import errno
from collections.abc import Callable
from typing import TypeVar

Input = TypeVar("Input")
Output = TypeVar("Output")

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_EXHAUSTED = (*NO_ROOM, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


def is_exhaustion(error: BaseException) -> bool:
    """Whether the machine has run out of memory, disk or open files. That says nothing about any input."""
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in _EXHAUSTED)


def isolating(
    work: Callable[[list[Input]], list[Output]], inputs: list[Input], failed: Callable[[Input, Exception], Output]
) -> list[Output]:
    """Work on all at once, or else on each alone, and ask `failed` for the output of any that still fails.

    The inputs are in memory, so none of them can be the cause of an error of the system or of the install.
    """
    try:
        return work(inputs)
    except (MemoryError, OSError, ImportError):
        raise
    except Exception as error:
        if len(inputs) == 1:
            return [failed(inputs[0], error)]
    return [output for each in inputs for output in isolating(work, [each], failed)]
