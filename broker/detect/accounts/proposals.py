"""The best fit of each thing that might lie in a residual: the known phenomena, and two that have no name."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from broker.detect.archetypes.bands import SKY
from broker.detect.examination import Examiner
from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, Scan
from broker.detect.misfit.split import CORE, FAINTEST, with_lines
from broker.detect.phenomena import patterns
from broker.detect.phenomena.definitions import UNEXPLAINED, Phenomenon
from broker.detect.phenomena.library import Example
from broker.detect.phenomena.patterns import Pattern
from broker.detect.phenomena.templates import Templates
from broker.jit.searches import place_of_strongest
from broker.spectra.grid import Grid
from broker.support.arrays import Floats

CHANCE = 0.03  # that noise alone gives a proposal for one phenomenon, wherever it may lie
COMPANIONS = 3.0  # σ that a pattern's other lines must reach together, without its strongest
BEYOND_THE_STARS = 9  # pixels: a redshift of 0.002 on the default grid
SEEN = 2.5  # σ at which a line is marked in the plot
ONE_FEATURE = Phenomenon.model_construct(name=UNEXPLAINED)
"""A line, bump or trough anywhere."""
A_COLOUR = Phenomenon.model_construct(name=UNEXPLAINED, spectra="colours", velocities_km_s=(0, 0))
"""Light with no features, as from a flare."""


class Proposal(NamedTuple):
    phenomenon: Phenomenon
    light: Floats  # on the grid, in the spectrum's own units
    significance: float
    cost: float  # the χ² that its free parameters would explain in noise
    shift: float = 0  # pixels from the object's own frame
    is_narrow: bool = False  # so that the continuum's model has absorbed none of it
    lines: tuple[tuple[str, float], ...] = ()  # the name and the pixel of each that is seen
    example: Example | None = None


class Proposer:
    """For one scanned spectrum, whose redshift has moved it by `shift` pixels."""

    def __init__(self, examiner: Examiner, flux: Floats, scan: Scan, shift: float) -> None:
        self._examiner, self._flux, self._scan, self._shift = examiner, flux, scan, shift
        self._weights = scan.lines.weights / np.maximum(scan.continuum, FAINTEST) ** 2
        # Narrow lines stand on the spectrum's own continuum. That follows a wide line, so those stand on the model's.
        models = with_lines(scan.continuum, scan.lines.fit.model), examiner.model(scan)
        self._local, self._overall = (np.where(self._weights > 0, flux - model, np.float32(0)) for model in models)

    def proposals(self, wanted: Iterable[Phenomenon]) -> Iterator[Proposal]:
        known, ids = self._examiner.known, {id(each) for each in wanted}  # A phenomenon is slow to hash.
        for phenomenon, pattern in known.patterns:
            if id(phenomenon) in ids:
                yield from self._of_lines(phenomenon, pattern)
        for templates in (*known.templates, _colours(known.grid)):
            if id(templates.phenomenon) in ids:
                yield from self._of_examples(templates)
        yield from self._of_one_feature()

    def _nearest(self, phenomenon: Phenomenon) -> float:
        """How far to the blue another object may lie. A galaxy as near as the stars is more likely one of them."""
        return self._shift - BEYOND_THE_STARS * (phenomenon.has_own_redshift and phenomenon.frame == "object")

    def _fit(self, pattern: Pattern, shift: float) -> patterns.PatternFit:
        residual = self._local if pattern.scale == 1 else self._overall
        return patterns.fit(pattern, residual, self._weights, self._shift, shift)

    def _of_lines(self, phenomenon: Phenomenon, pattern: Pattern) -> Iterator[Proposal]:
        scan, clear = self._scan, self._examiner.zones.clear
        significance, shift = patterns.search(pattern, scan, clear, self._nearest(phenomenon))
        trials = _trials(pattern.shifts[1] - pattern.shifts[0], pattern.scale, len(clear))
        if significance**2 < 2 * math.log(trials / CHANCE):
            return
        fit = self._fit(pattern, shift)
        shift = fit.shift + patterns.origin_of(pattern, self._shift)
        pixels, values = pattern.centres + shift, patterns.map_for(pattern, scan)
        cells = np.floor((pixels + 0.5) / pattern.scale).astype(int)
        z = np.where((cells >= 0) & (cells < len(values)), values.take(cells, mode="clip"), 0) * np.sign(
            pattern.heights
        )
        others = abs(pattern.heights) * (z != 0) * (abs(pixels - pixels[z.argmax()]) > 3 * fit.width)
        observed = self._examiner.grid.wavelength(pixels + self._shift)
        others *= np.searchsorted(np.ravel(SKY), observed) % 2 == 0  # What the sky leaves there confirms nothing.
        if not (phenomenon.one_line_is_enough or others @ z > COMPANIONS * math.sqrt(others @ others)):
            return
        seen = np.flatnonzero((z > SEEN) & (fit.amplitudes > 0))
        lines = tuple((phenomenon.lines[k].name, float(pixels[k])) for k in seen)
        whole = math.sqrt(float(z.clip(0) ** 2 @ (fit.amplitudes > 0)))
        cost = 2 * math.log(trials) + int(np.count_nonzero(fit.amplitudes)) + 1
        if phenomenon.must_rival_one_of and not self._rivals_its_lines(phenomenon, np.sort(fit.amplitudes)[-2:][0]):
            phenomenon = phenomenon.model_copy(update={"name": phenomenon.otherwise, "label": None, "share": 0})
        yield Proposal(phenomenon, fit.light, max(whole, significance), cost, shift, pattern.scale == 1, lines)

    def _rivals_its_lines(self, phenomenon: Phenomenon, amplitude: float) -> bool:
        emission, grid = np.nan_to_num(self._flux - self._scan.continuum), self._examiner.grid
        for _, wavelength, share in phenomenon.must_rival_one_of:
            place = max(round(float(grid.pixel(wavelength))), 0)
            if amplitude >= share * emission[max(place - CORE, 0) : place + CORE + 1].max(initial=0):
                return True
        return False

    def _of_examples(self, templates: Templates) -> Iterator[Proposal]:
        phenomenon, fits = templates.phenomenon, templates.best(self._scan, self._nearest(templates.phenomenon))
        low, high = (km_s / templates.grid.km_s for km_s in phenomenon.velocities_km_s)
        trials = _trials(high - low, 1, len(self._flux)) * math.sqrt(len(templates.examples))
        best = int(fits.significance.argmax())
        if (significance := float(fits.significance[best])) ** 2 >= 2 * math.log(trials / CHANCE):
            shift, cost = int(fits.shift[best]), 2 * math.log(trials) + 1
            light = np.float32(fits.amplitude[best]) * templates.light(best, shift)
            yield Proposal(phenomenon, light, significance, cost, shift, example=templates.examples[best])

    def _of_one_feature(self) -> Iterator[Proposal]:
        """The strongest narrow residual and the strongest wider one, each as a Gaussian."""
        scan, zones = self._scan, self._examiner.zones
        maps = {
            NARROW: scan.narrow * np.maximum(zones.unabsorbed, scan.narrow > 0),
            MEDIUM: scan.medium,
            BROAD: scan.broad,
        }
        places = {window: place_of_strongest(values) for window, values in maps.items()}
        peaks = {window: float(maps[window][place]) for window, place in places.items()}
        cost = 2 * math.log(_trials(len(self._flux), 1, len(self._flux))) + 3
        for window in (NARROW, max(MEDIUM, BROAD, key=lambda each: abs(peaks[each]))):
            if peaks[window] ** 2 > cost:
                centre = (places[window] + 0.5) * window.width - 0.5
                fit = self._fit(Pattern.of_one_line(centre, peaks[window], window.width), 0.0)
                yield Proposal(ONE_FEATURE, fit.light, abs(peaks[window]), cost, 0, window is NARROW)


@cache
def _colours(grid: Grid) -> Templates:
    wavelength = np.geomspace(grid.first, grid.last)
    laws = [Example("", "", np.nan, wavelength, (wavelength / grid.first) ** power) for power in (-4, -3, -2, -1, 1)]
    return Templates(A_COLOUR, laws, grid)


def _trials(shifts: float, scale: int, size: int) -> float:
    """About how many independent places a range of shifts holds."""
    return max(min(shifts, 2 * size) / (3 * scale), 1)
