"""Do the strongest residuals of many spectra fall at one wavelength?

The background comes from the window itself, on either side of the place, so it follows any drift. The reference says
how much more popular than its surroundings the place is among ordinary objects.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from broker.detect.groups.candidate import (
    FALSE_GROUPS,
    MIN_MEMBERS,
    MOST_CANDIDATES,
    Candidate,
    SharedDeparture,
    Trait,
    merit,
    per_spectrum,
)
from broker.detect.groups.excess import excess_p
from broker.detect.groups.frames import shifts
from broker.detect.groups.sample import Sample
from broker.detect.groups.window import StreamWindow
from broker.records.embedding import PEAKS
from broker.spectra.grid import Grid
from broker.spectra.instruments import BRIGHT_SKY_LINES, SKY_LINES, TELLURIC_BANDS, Range
from broker.spectra.lines import GALAXY_LINES, LineList
from broker.support.arrays import Bools, Floats, Ints

CELLS: dict[Trait, int] = {"narrow": 1, "medium": 3, "broad": 12}  # pixels
CORE, SIDES = 2, 40  # cells on either side of a place that count for it, and for its background
TIERS = (0.0, 0.75, 0.95)  # quantiles of strength: all peaks, the strong and the strongest
SMOOTHNESS = 3.0  # the prior that a place is like its surroundings counts as this many peaks of the reference
UNLISTED_LINE = 1e-3  # the reference alone must make it this unlikely that the place is a line of ordinary objects
POPULAR = 2.5  # times its surroundings in the reference, which makes a place as good as a known line
# The Milky Way absorbs in calcium, and the standard stars of the flux calibration leave their Balmer lines behind.
_FOREGROUND = [wavelength for name, wavelength in GALAXY_LINES.absorption if name.startswith(("Ca II", "H"))]
# Where residuals are to be expected, however few the reference has.
BUSY_OBSERVED = [*((line, line) for line in (*BRIGHT_SKY_LINES, *SKY_LINES, *_FOREGROUND)), *TELLURIC_BANDS]
HIGHEST_REDSHIFT = 9.0  # bounds the observed frame's axis, beyond any redshift that is scored
# Tests for each spectrum, by tier: two frames, four peaks, every tier, and a peak's chance to be in that tier.
TRIALS = 2 * 4 * len(TIERS) * (1 - np.array(TIERS))


class Axis(NamedTuple):
    """Cells of wavelength for one width of peak, in one frame. Deficits come first, then excesses."""

    grid: Grid
    trait: Trait
    observed: bool

    @property
    def half(self) -> int:
        reach = np.log10(1 + HIGHEST_REDSHIFT) / self.grid.step if self.observed else 0
        return int(self.grid.size + reach) // CELLS[self.trait] + 2 * SIDES + 2

    def peaks(self, sample: Sample) -> tuple[Floats, Floats]:
        """The pixel and signed strength of each spectrum's peaks, of shape (spectra, peaks)."""
        peaks = sample.embedding[:, PEAKS].reshape(-1, 3, 2)[:, [list(CELLS).index(self.trait)]]
        pixel, strength = peaks[..., 0], peaks[..., 1]
        if self.trait == "narrow":
            pixel = np.column_stack([sample.residual_pixel, pixel])
            strength = np.column_stack([sample.residual_strength, strength])
        return (pixel + shifts(sample, self.grid)[:, None] if self.observed else pixel), strength

    def place(self, sample: Sample) -> tuple[Ints, Floats]:
        """The cell and height of each of those peaks."""
        pixel, strength = self.peaks(sample)
        return self._cell(pixel) + self.half * (strength > 0), abs(strength)

    def holds(self, cell: int, least: float, sample: Sample) -> Bools:
        cells, heights = self.place(sample)
        return np.asarray(((abs(cells - cell) <= CORE) & (heights >= least)).any(axis=1))

    def departure(self, cell: int, height: float) -> SharedDeparture:
        excess, middle = divmod(cell, self.half)
        first, last = ((middle - SIDES + side * (CORE + 0.5)) * CELLS[self.trait] for side in (-1, 1))
        return SharedDeparture(first, last, height if excess else -height)

    def on_lines(self, cells: Ints, ranges: Sequence[Range]) -> Bools:
        pixels = self.grid.pixel(np.reshape(ranges, (-1, 2)))
        (first, last), cells = self._cell(pixels).T, cells[:, None] % self.half
        return np.asarray(((cells >= first - CORE) & (cells <= last + CORE)).any(axis=1))

    def _cell(self, pixel: Floats) -> Ints:
        return np.asarray(np.rint(pixel / CELLS[self.trait]).clip(0, self.half - 2 * SIDES - 2).astype(int) + SIDES)


class PeakCounts(NamedTuple):
    """Arrays of one shape, indexed by tier, span and place."""

    peaks: Floats  # of the window
    seen: Floats  # in the reference
    odds: Floats  # window spectra to each of the reference
    side_odds: Floats  # the same, as the surroundings tell it
    known: Bools  # the place is unlike its surroundings in ordinary spectra too
    trials: Floats

    @property
    def expected(self) -> Floats:
        return np.where(self.known, (self.seen + 1) * self.odds, (self.seen + SMOOTHNESS) * self.side_odds)

    def where(self, chosen: Bools) -> "PeakCounts":
        return PeakCounts._make(array[chosen] for array in self)

    def chance(self, commoner: float = 1) -> Floats:
        others = self.peaks - 1  # The centre was chosen, so it is no evidence.
        alone = excess_p(others, self.seen, self.odds * commoner)
        smooth = excess_p(others, self.seen + SMOOTHNESS - 1, self.side_odds)
        return np.where(alone > UNLISTED_LINE, 1, per_spectrum(np.where(self.known, alone, smooth), self.trials))


class PileUps:
    """The test on one axis."""

    def __init__(self, reference: Sample, axis: Axis, lines: LineList) -> None:
        # Weak lines are not among the busy places, because an excess of He II or [O III] 4364 may be a new family.
        strong = lines.strong_emission + lines.broad_emission + lines.absorption
        busy_at_rest = [(0.1, lines.forest_below)] * bool(lines.forest_below) + [(line, line) for _, line in strong]
        self._busy = BUSY_OBSERVED if axis.observed else busy_at_rest
        self._weak = [] if axis.observed else [(line, line) for _, line in lines.weak_emission]
        self.axis, self._size = axis, len(reference)
        cells, heights = axis.place(reference)
        self._reference = [np.sort(cells[heights >= least]) for least in np.quantile(heights, TIERS)]

    def __call__(self, window: StreamWindow, centres: Ints) -> Iterator[Candidate]:
        cells, heights = self.axis.place(window)
        bars, spans = np.quantile(heights, TIERS), window.spans
        places = np.unique(cells[centres])
        crowd = np.bincount(cells.ravel(), minlength=2 * self.axis.half).cumsum()
        places = places[crowd[places + CORE] - crowd[places - CORE - 1] >= MIN_MEMBERS]
        tally = self._tally(places, [[cells[-span:][heights[-span:] >= bar] for span in spans] for bar in bars], spans)
        centred = np.array([np.isin(places, cells[centres][heights[centres] >= bar]) for bar in bars])[:, None]
        worth = np.where(centred & (tally.peaks >= MIN_MEMBERS), merit(tally.peaks, tally.expected), 0)
        worth[worth > 0] *= tally.where(worth > 0).chance() <= FALSE_GROUPS
        for _ in range(MOST_CANDIDATES):
            if not (worth > 0).any():
                return
            tier, span, place = at = np.unravel_index(worth.argmax(), worth.shape)
            cell, same = int(places[place]), abs(places - places[place]) <= 2 * CORE
            rivals = tally.where((worth > 0) & same)
            worth[:, :, same] = 0
            region = partial(self.axis.holds, cell, bars[tier])
            height = np.where(abs(cells - cell) <= CORE, heights, 0).max(axis=1)
            members = np.flatnonzero(region(window))
            members = members[members >= len(window) - spans[span]]
            typical = float(np.median(height[members]))
            yield Candidate(
                self.axis.trait,
                window.serial[members[np.argsort(-height[members], kind="stable")]],
                spans[span],
                float(tally.expected[at]),
                float(rivals.chance().min()),
                region,
                rivals.chance,
                (self.axis.departure(cell, typical),),
                self.axis.observed,
                bool(tally.known[at] or self.axis.on_lines(places, self._weak)[place]),
            )

    def _tally(self, places: Ints, tiers: list[list[Ints]], spans: list[int]) -> PeakCounts:
        counts = np.array([[self._around(places, np.sort(peaks)) for peaks in tier] for tier in tiers])
        usual = np.array([[self._around(places, peaks)] for peaks in self._reference])
        (peaks, background), (seen, usual_background) = (np.moveaxis(each, 2, 0) for each in (counts, usual))
        busy = self.axis.on_lines(places, self._busy)
        known = busy | (seen > POPULAR * (usual_background + 1))
        odds, side_odds = np.array(spans)[:, None] / self._size, background / (SMOOTHNESS + usual_background)
        return PeakCounts(*np.broadcast_arrays(peaks, seen, odds, side_odds, known, TRIALS[:, None, None] * len(spans)))

    def _around(self, places: Ints, peaks: Ints) -> tuple[Ints, Floats]:
        """How many of the sorted peaks are at each place, and how many would be if it were like its surroundings."""
        far_left, left, right, far_right = np.searchsorted(
            peaks, np.add.outer([-SIDES, -CORE, CORE + 1, SIDES + 1], places)
        )
        sides = np.maximum(left - far_left, far_right - right) / (SIDES - CORE)  # one side may be beyond the spectra
        even = len(peaks) * CELLS[self.axis.trait] / (2 * self.axis.grid.size)
        return right - left, (2 * CORE + 1) * np.maximum(sides, even)
