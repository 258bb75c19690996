"""Evenly spaced wavelengths as three numbers, which saves a third of a spectrum's bytes."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from broker.records.base import Record
from broker.spectra.spectrum import MAX_PIXELS
from broker.support.arrays import Floats

Scale = Literal["linear", "log10", "log10_float32"]

TOLERANCE = 3e-7
"""How far a grid may move a wavelength, as a share of it. This is 0.09 km/s, a few of float32's last bits."""
MIN_PIXELS = 10


class RegularGrid(Record):
    """Pixel i has the value start + i × step, for i from 0 to count − 1."""

    scale: Scale
    """The value is the wavelength in Å, its logarithm, or that logarithm rounded to float32, as in SDSS's files."""
    start: float
    step: float
    count: int = Field(ge=0, le=MAX_PIXELS)

    def wavelength(self) -> NDArray[np.float32]:
        """A view of immutable bytes, which a spectrum takes without a copy."""
        # The spectra of a survey differ more in length than in start, so a few longer grids serve them all.
        longer = _expanded(self.scale, self.start, self.step, 1024 * math.ceil(self.count / 1024))
        return np.frombuffer(longer, "<f4", self.count)

    @classmethod
    def of(cls, wavelength: Floats) -> Self | None:
        """The grid of these wavelengths, if they have one. SDSS's and DESI's give the same float32 values back."""
        if len(wavelength) < MIN_PIXELS:
            return None
        with np.errstate(all="ignore"):
            single = wavelength.astype(np.float32)
            best, least = None, TOLERANCE
            for grid in cls._candidates(float(wavelength[0]), float(wavelength[-1]), len(wavelength)):
                if (error := float(np.abs(grid.wavelength() / single - 1).max())) == 0:
                    return grid
                if error <= least:
                    best, least = grid, error
        return best

    @classmethod
    def _candidates(cls, first: float, last: float, count: int) -> Iterator[Self]:
        if not (0 < first < math.inf and 0 < last < math.inf and first != last):
            return
        start, step = math.log10(first), (math.log10(last) - math.log10(first)) / (count - 1)
        # A float32 logarithm has lost the grid's last digits, but surveys choose round numbers.
        if abs(start - round(start, 4)) < TOLERANCE and abs(step - round(step, 6)) * count < 2 * TOLERANCE:
            yield cls(scale="log10_float32", start=round(start, 4), step=round(step, 6), count=count)
        yield cls(scale="linear", start=first, step=(last - first) / (count - 1), count=count)
        yield cls(scale="log10", start=start, step=step, count=count)


@lru_cache(maxsize=128)
def _expanded(scale: Scale, start: float, step: float, count: int) -> bytes:
    with np.errstate(all="ignore"):  # Preprocessing refuses wavelengths that are not finite.
        values = start + step * np.arange(count, dtype=np.float64)
        if scale == "log10_float32":
            values[:] = values.astype(np.float32)
        return (values if scale == "linear" else np.exp(math.log(10) * values)).astype("<f4").tobytes()
