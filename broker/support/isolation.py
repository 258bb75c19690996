"""Keep one input's unexpected error from costing the others of its batch."""

from collections.abc import Callable
from typing import TypeVar

Input = TypeVar("Input")
Output = TypeVar("Output")


def isolating(
    work: Callable[[list[Input]], list[Output]], inputs: list[Input], failed: Callable[[Input, Exception], Output]
) -> list[Output]:
    """Work on all at once, or else on each alone, and ask `failed` for the output of any that still fails."""
    try:
        return work(inputs)
    except Exception as error:
        if len(inputs) == 1:
            return [failed(inputs[0], error)]
    return [output for each in inputs for output in isolating(work, [each], failed)]
