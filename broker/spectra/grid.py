"""The rest-frame wavelengths on which spectra are compared."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from broker.spectra.lines import LIGHT_KM_S, Line
from broker.spectra.spectrum import MAX_PIXELS
from broker.support.arrays import Bools, Floats, Ints
from broker.support.settings import Settings

MIN_PIXELS = 500  # fewer leave the continuum model too few bins to learn from


class Grid(Settings):
    """Pixels evenly spaced in log wavelength. The default is the paper's range at SDSS's sampling."""

    first: float = Field(default=3700, gt=0)
    last: float = Field(default=8000, gt=0)
    step: float = Field(default=1e-4, gt=0)

    @model_validator(mode="after")
    def _sized(self) -> Self:
        if not MIN_PIXELS <= self.size <= MAX_PIXELS:
            raise ValueError(f"a grid has {MIN_PIXELS} to {MAX_PIXELS:,} pixels, not {self.size:,}")
        return self

    @cached_property
    def size(self) -> int:
        return int(np.ceil(np.log10(self.last / self.first) / self.step))

    @cached_property
    def extent(self) -> tuple[float, float, int]:
        """The wavelengths of the first and the last pixel, and the number of pixels."""
        return round(self.first, 2), round(float(self.wavelength(self.size - 1)), 2), self.size

    def part(self, start: int, stop: int) -> "Grid":
        """The grid of a range of pixels, which may reach beyond either end of this one."""
        first, last = self.wavelength([start, stop - 0.5]).tolist()
        return Grid(first=first, last=last, step=self.step)

    @property
    def km_s(self) -> float:
        """The width of a pixel."""
        return LIGHT_KM_S * math.log(10) * self.step

    def wavelength(self, pixel: ArrayLike) -> Floats:
        """Å at pixel positions, which may be fractional."""
        return np.asarray(self.first * np.exp(math.log(10) * self.step * np.asarray(pixel)))

    def pixel(self, wavelength: ArrayLike) -> Floats:
        """Fractional pixel positions of wavelengths, on or off the grid."""
        return np.asarray(np.log10(np.asarray(wavelength) / self.first) / self.step)

    def pixels_below(self, wavelength: float) -> int:
        return min(round(float(self.pixel(max(wavelength, self.first)))), self.size)

    def pixels_of(self, lines: Iterable[Line]) -> Ints:
        """The nearest pixel to each line, on or off the grid."""
        return np.rint(self.pixel([line.wavelength for line in lines])).astype(np.int64)

    def holds(self, pixels: Ints, margin: int = 0) -> Bools:
        return (pixels >= margin) & (pixels < self.size - margin)

    def near(self, lines: Iterable[Line], pixels: int) -> Bools:
        """Which pixels lie within some distance of any of the lines."""
        return np.asarray((abs(np.arange(self.size)[:, None] - self.pixels_of(lines)) <= pixels).any(axis=1))
