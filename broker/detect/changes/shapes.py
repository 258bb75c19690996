"""A model's phenomena, as shapes on the bins of an epoch."""

import math
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np

from broker.detect.changes.blurring import BIN
from broker.detect.changes.pair import Pair
from broker.detect.phenomena.definitions import BROAD_LINES, PROVIDED, PatternLine, Phenomenon
from broker.detect.phenomena.library import Library, shipped_library
from broker.detect.phenomena.patterns import WIDTH_STEP, Pattern, draw
from broker.detect.phenomena.searches import FWHM, is_resolved
from broker.detect.phenomena.templates import Templates, running_mean
from broker.records.epoch import BIN_DEX, END_BIN, FIRST_BIN, bin_wavelength
from broker.spectra.classes import QSO
from broker.spectra.grid import Grid
from broker.spectra.lines import LIGHT_KM_S
from broker.support.arrays import Floats

PIXELS = 4
"""Each value of a shape is the mean of so many pixels of its grid, so it is placed to a quarter of its width."""
ULTRAVIOLET = (("Lyα", 1215.7, 3), ("Si IV", 1399.4, 0.6), ("C IV", 1549.5, 2), ("C III]", 1908.7, 0.7))
"""The broad lines of a distant quasar, beside an Hα of 1. The provided list is for galaxies, and lacks them."""

_ENDS = FIRST_BIN - 1200, END_BIN + 100  # the bins at rest that any redshift and velocity can bring into view


class Shapes:
    """One phenomenon: a row for each of its examples, or for each width of its lines."""

    def __init__(self, phenomenon: Phenomenon, library: Library) -> None:
        if phenomenon.name == BROAD_LINES and phenomenon.lines:
            lines = (*phenomenon.lines, *(PatternLine(*line) for line in ULTRAVIOLET))
            phenomenon = phenomenon.model_copy(update={"lines": lines})
        self.phenomenon, self.examples = phenomenon, library[phenomenon.spectra] if phenomenon.spectra else []
        self.span = 1 if phenomenon.lines or phenomenon.sharp_features else 4
        """The bins in one value. Smooth examples need fewer values, which saves most of a comparison's time."""
        self.test = (
            "supernova" if phenomenon.is_learnt else "lines" if phenomenon.lines and phenomenon.is_at_rest else ""
        )
        """The test that searches for it, at the object's redshift. Without one, it only names what others find."""
        low, high = phenomenon.velocities_km_s
        every = np.linspace(low, high, 1 + 2 * math.ceil((high - low) / LIGHT_KM_S / BIN))
        self.velocities: list[float] = every[abs(every) >= phenomenon.least_velocity_km_s].tolist()
        """Those that it may have, about half a bin apart."""

    def can_show(self, spectral_class: str, pair: Pair) -> bool:
        """Whether it is a change of such an object itself, and the coarser epoch could tell it from any other."""
        it, element = self.phenomenon, max(FWHM * pair.line_width, 1) * BIN
        is_own = it.frame == "object" and not it.has_own_redshift
        suits = spectral_class in it.classes or (spectral_class == QSO and it.name == BROAD_LINES and bool(it.lines))
        is_apart = bool(self.velocities) and not 0 < it.least_velocity_km_s < element * LIGHT_KM_S
        return is_own and suits and is_apart and is_resolved(it, 1 / element)

    def on(self, pair: Pair, redshift: float, km_s: float = 0) -> Floats:
        first = pair.first - _ENDS[0] - (math.log1p(redshift) + km_s / LIGHT_KM_S) / BIN
        start = round(first * PIXELS / self.span) + PIXELS // 2
        return self._pixels[start::PIXELS][: math.ceil(len(pair.later) / self.span)].T.copy()

    @cached_property
    def _pixels(self) -> Floats:
        """A row for each pixel."""
        first, last = bin_wavelength(np.array(_ENDS) + self.span / PIXELS / 2).tolist()
        grid = Grid(first=first, last=last, step=BIN_DEX * self.span / PIXELS)
        if self.examples:
            templates = Templates(self.phenomenon, self.examples, grid)
            rows = [templates.light(n, 0) for n in range(len(self.examples))]
        else:
            pattern = Pattern.of(self.phenomenon, grid)
            widths = np.geomspace(*pattern.widths, 1 + round(math.log(np.divide(*pattern.widths[::-1]), WIDTH_STEP)))
            rows = [draw(pattern.centres, pattern.heights, width, grid.size) for width in widths]
        return running_mean(np.array(rows), PIXELS).T.copy()


def shapes_of(phenomena: Iterable[Phenomenon], library: Library) -> tuple[Shapes, ...]:
    """With those provided phenomena that are missing, since the calibration counts on their tests."""
    phenomena, library = list(phenomena), {**shipped_library(), **library}
    missing = (each for each in PROVIDED if all(each.name != other.name for other in phenomena))
    return tuple(Shapes(each, library) for each in (*phenomena, *missing))


@cache
def shipped_shapes() -> tuple[Shapes, ...]:
    return shapes_of((), {})
