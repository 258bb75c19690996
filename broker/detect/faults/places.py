"""Where faults are to be expected, and where an object's own features might pass for them."""

from typing import NamedTuple, Self

from broker.spectra.grid import Grid
from broker.spectra.instruments import Instrument
from broker.spectra.lines import LineList
from broker.support.arrays import Floats


class Places(NamedTuple):
    """In pixels of the grid: the instrument's at redshift zero, and the object's at rest."""

    sky_lines: Floats
    airglow_from: float
    bands: Floats
    joins: Floats
    forest_end: int
    troughs_end: int
    features_anywhere: bool

    @classmethod
    def of(cls, instrument: Instrument, lines: LineList, grid: Grid) -> Self:
        return cls(
            sky_lines=grid.pixel(instrument.sky_lines),
            airglow_from=float(grid.pixel(instrument.airglow_from)),
            bands=grid.pixel(instrument.telluric_bands).reshape(-1, 2),
            joins=grid.pixel(instrument.arm_joins).reshape(-1, 2),
            forest_end=grid.pixels_below(lines.forest_below),
            troughs_end=grid.pixels_below(lines.troughs_below),
            features_anywhere=lines.features_anywhere,
        )
