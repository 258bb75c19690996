"""Find a pattern of lines in a scan, and fit it."""

import math
from typing import NamedTuple, Self

import numpy as np

from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, Scan
from broker.detect.phenomena.definitions import Phenomenon
from broker.jit import kernel
from broker.jit.searches import place_of_strongest, strongest
from broker.spectra.grid import Grid
from broker.support.arrays import Floats

LINE_CAP = 5.0  # σ that one line may add to a pattern that takes several
NARROW_KM_S, MEDIUM_KM_S = 250, 1000  # the widest lines that are looked for at each scale of the scan
REACH = 3.5  # σ out to which a line is drawn
FAINTER, SPREAD = 2.0, 5.0  # a line that should be under half of another may be five times its share, and no more
WIDTH_STEP = 1.6  # the factor between the widths that are tried first
ROUNDS = 4  # of trying half the last step in shift and in width
SWEEPS = 4  # over the lines, to share the light of those that overlap


class Pattern(NamedTuple):
    """A phenomenon's lines on a grid. Every number is in pixels."""

    centres: Floats
    heights: Floats
    scale: int  # the pixels in a cell of the scan's map that suits the lines
    shifts: tuple[float, float]
    least_shift: float
    widths: tuple[float, float]
    cap: float
    follows_observer: bool
    has_own_redshift: bool

    @classmethod
    def of(cls, phenomenon: Phenomenon, grid: Grid) -> Self:
        pixel, typical = grid.km_s, math.sqrt(math.prod(phenomenon.widths_km_s))
        window = NARROW if typical <= NARROW_KM_S else MEDIUM if typical <= MEDIUM_KM_S else BROAD
        return cls(
            centres=grid.pixel([line.wavelength for line in phenomenon.lines]),
            heights=np.array([line.height for line in phenomenon.lines], float),
            scale=window.width,
            shifts=(phenomenon.velocities_km_s[0] / pixel, phenomenon.velocities_km_s[1] / pixel),
            least_shift=phenomenon.least_velocity_km_s / pixel,
            widths=(max(phenomenon.widths_km_s[0] / pixel, 0.8), max(phenomenon.widths_km_s[1] / pixel, 0.8)),
            cap=math.inf if phenomenon.one_line_is_enough else LINE_CAP,
            follows_observer=phenomenon.frame == "observer",
            has_own_redshift=phenomenon.has_own_redshift,
        )

    @classmethod
    def of_one_line(cls, centre: float, sign: float, scale: int) -> Self:
        """A line near a pixel, of any width that a map of this scale could have shown."""
        widths = (0.8, 6.0) if scale == 1 else (3.0, 150.0)
        shifts = -widths[1] / 3, widths[1] / 3
        return cls(np.array([centre]), np.sign([sign]), scale, shifts, 0.0, widths, math.inf, False, False)


class PatternFit(NamedTuple):
    shift: float
    width: float
    amplitudes: Floats  # none is negative: the pattern's heights carry the signs
    light: Floats


@kernel
def map_for(pattern: Pattern, scan: Scan) -> Floats:
    return scan.narrow if pattern.scale == 1 else scan.medium if pattern.scale == MEDIUM.width else scan.broad


@kernel
def origin_of(pattern: Pattern, redshift: float) -> float:
    """Where the pattern's frame lies at rest, for a spectrum whose redshift has moved it by so many pixels."""
    return -redshift if pattern.follows_observer else 0.0


@kernel
def search(pattern: Pattern, scan: Scan, clear: Floats, redshift: float) -> tuple[float, float]:
    """The greatest significance of the lines together, and the shift that gives it.

    Another object's lines can lie at so many places that they are looked for only where the spectrum is `clear` of
    its own, and never at a blueshift.
    """
    values, scale, cap = map_for(pattern, scan), pattern.scale, np.float32(pattern.cap)
    origin, size = origin_of(pattern, redshift), len(scan.narrow)
    lowest = max(pattern.shifts[0], -redshift) if pattern.has_own_redshift else pattern.shifts[0]
    if pattern.has_own_redshift and scale == 1:
        values = values * clear
    first = math.ceil(max(lowest, -pattern.centres.max() - origin) / scale)
    count = math.floor(min(pattern.shifts[1], size - pattern.centres.min() - origin) / scale) + 1 - first
    totals, squares = np.zeros(max(count, 0), np.float32), np.full(max(count, 0), 1e-9, np.float32)
    for k in range(len(pattern.centres)):
        start, height = math.floor((pattern.centres[k] + origin + 0.5) / scale) + first, np.float32(pattern.heights[k])
        skipped = max(-start, 0)
        under, total, square = values[max(start, 0) :], totals[skipped:], squares[skipped:]
        for j in range(min(len(under), len(total))):
            z = under[j]
            total[j] += height * (cap if z > cap else -cap if z < -cap else z)
            square[j] += height * height if z != 0 else np.float32(0)
    slowest = math.ceil(pattern.least_shift / scale)
    for j in range(max(1 - slowest - first, 0), min(slowest - first, len(totals))):
        totals[j] = 0
    for j in range(len(totals)):
        totals[j] = totals[j] * totals[j] / squares[j] if totals[j] > 0 else np.float32(0)
    best = strongest(totals)
    return math.sqrt(best), float((first + place_of_strongest(totals)) * scale) if best else 0.0


@kernel
def fit(pattern: Pattern, residual: Floats, weights: Floats, redshift: float, shift: float) -> PatternFit:
    """The shift near a first guess, the width and the lines' amplitudes that explain most of a residual."""
    centres, (narrowest, widest) = pattern.centres + origin_of(pattern, redshift), pattern.widths
    shifts, widths = [shift], [narrowest]
    while widths[-1] < widest:
        shifts.append(shift)
        widths.append(min(widths[-1] * WIDTH_STEP, widest))
    best, width, amplitudes = -1.0, narrowest, np.zeros_like(centres)
    for turn in range(ROUNDS + 1):
        for trial_shift, trial_width in zip(shifts, widths):  # noqa: B905 (numba has no strict zip)
            allowed = pattern.shifts[0] <= trial_shift <= pattern.shifts[1] and abs(trial_shift) >= pattern.least_shift
            if allowed and narrowest <= trial_width <= widest:
                gain, found = _amplitudes(residual, weights, centres + trial_shift, pattern.heights, trial_width)
                if gain > best:
                    best, shift, width, amplitudes = gain, trial_shift, trial_width, found
        step, factor = width / 2**turn, WIDTH_STEP ** (0.5 / 2**turn)
        shifts, widths = [shift - step, shift + step, shift, shift], [width, width, width / factor, width * factor]
    light = draw(centres + shift, np.sign(pattern.heights) * amplitudes, width, len(residual))
    return PatternFit(shift, width, amplitudes, light)


@kernel
def draw(centres: Floats, heights: Floats, width: float, size: int) -> Floats:
    """The light of lines of one width, on so many pixels."""
    light = np.zeros(size, np.float32)
    for k in range(len(centres)):
        start, profile = _profile(centres[k], width, size)
        for j in range(len(profile)):
            light[start + j] += heights[k] * profile[j]
    return light


@kernel
def _amplitudes(
    residual: Floats, weights: Floats, centres: Floats, heights: Floats, width: float
) -> tuple[float, Floats]:
    """The χ² that lines of one width explain, and their amplitudes, by least squares within the pattern's limits."""
    count = len(centres)
    scores, information, amplitudes = np.zeros(count), np.zeros((count, count)), np.zeros(count)
    for k in range(count):
        start, profile = _profile(centres[k], width, len(residual))
        score, own = 0.0, 1e-9
        for j in range(len(profile)):
            weighted = weights[start + j] * profile[j]
            score, own = score + weighted * residual[start + j], own + weighted * profile[j]
        scores[k], information[k, k] = np.sign(heights[k]) * score, own
        for m in range(k):
            if abs(centres[k] - centres[m]) < 2 * REACH * width:
                overlap = math.exp(-(((centres[k] - centres[m]) / width) ** 2) / 4) * np.sign(heights[k] * heights[m])
                information[k, m] = information[m, k] = overlap * math.sqrt(own * information[m, m])
    gain = 0.0
    for sweep in range(SWEEPS):
        for k in range(count):
            left, most = scores[k], np.inf
            for m in range(count):
                left -= information[k, m] * amplitudes[m] if m != k else 0.0
                if abs(heights[m]) >= FAINTER * abs(heights[k]):
                    brighter = max(scores[m], 0) / information[m, m] + 2 / math.sqrt(information[m, m])
                    most = min(most, SPREAD * brighter * abs(heights[k] / heights[m]))
            amplitudes[k] = min(max(left / information[k, k], 0), most) if information[k, k] > 1 else 0
            if sweep == SWEEPS - 1:
                gain += amplitudes[k] * (scores[k] + left - information[k, k] * amplitudes[k])
    return gain, amplitudes


@kernel
def _profile(centre: float, width: float, size: int) -> tuple[int, Floats]:
    """A Gaussian of height one, as far as it is on the grid, and its first pixel. Each value follows from the last."""
    start, stop = max(math.ceil(centre - REACH * width), 0), min(math.ceil(centre + REACH * width), size)
    profile, x = np.empty(max(stop - start, 0)), (start - centre) / width
    value, ratio, bend = math.exp(-x * x / 2), math.exp(-(x + 0.5 / width) / width), math.exp(-1 / width**2)
    for j in range(len(profile)):
        profile[j], value, ratio = value, value * ratio, ratio * bend
    return start, profile
