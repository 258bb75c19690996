"""Example spectra of phenomena. library.npz is the shipped set, and CREDITS.md says where it is from."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.support.arrays import Floats

SHIPPED = Path(__file__).with_name("library.npz")


class Example(NamedTuple):
    source: str  # the object, or the sample that was averaged
    type: str  # empty if it has none
    phase: float  # days after maximum light, or NaN
    wavelength: Floats  # vacuum Å at rest, ascending
    flux: Floats

    @property
    def known_phase(self) -> float | None:
        return None if math.isnan(self.phase) else self.phase


Library = Mapping[str, Sequence[Example]]
"""Sets of examples, by the name that a phenomenon's `spectra` gives."""


@cache
def shipped_library() -> Library:
    with np.load(SHIPPED, allow_pickle=False) as arrays:
        return library_from(dict(arrays))


def library_arrays(library: Library) -> dict[str, NDArray[Any]]:
    """The stored form: a row for each example, and all their pixels end to end."""
    examples = [example for examples in library.values() for example in examples]
    return {
        "examples.set": np.array([name for name, examples in library.items() for _ in examples], str),
        "examples.source": np.array([each.source for each in examples], str),
        "examples.type": np.array([each.type for each in examples], str),
        "examples.phase": np.array([each.phase for each in examples], np.float32),
        "examples.length": np.array([len(each.flux) for each in examples], np.int64),
        "examples.wavelength": np.concatenate([[], *(each.wavelength for each in examples)]).astype(np.float32),
        "examples.flux": np.concatenate([[], *(each.flux for each in examples)]).astype(np.float32),
    }


def library_from(arrays: Mapping[str, NDArray[Any]]) -> Library:
    ends, library = np.cumsum(arrays["examples.length"])[:-1], dict[str, list[Example]]()
    pixels = np.split(arrays["examples.wavelength"], ends), np.split(arrays["examples.flux"], ends)
    columns = (arrays[f"examples.{name}"].tolist() for name in ("set", "source", "type", "phase"))
    for name, *fields in zip(*columns, *pixels, strict=False):
        library.setdefault(name, []).append(Example(*fields))
    return library
