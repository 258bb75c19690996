"""Reduce a scan to a few numbers, each of which grows with one way of being strange."""

from typing import NamedTuple, Self

import numpy as np

from broker.detect.misfit.scan import BROAD, MEDIUM, Scan
from broker.jit import kernel, summing_kernel
from broker.jit.searches import bits, from_bits, strongest
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.support.arrays import Floats, Ints

WINGS = 20  # pixels; active nuclei give the strong lines wings of 1,400 km/s
CORE, WEAK_CORE = 6, 5  # pixels within which an ordinary line's own depth or height varies
LINE_CAP = np.float32(5)  # σ that one line may add to a system, so that it takes several
SAME_SYSTEM = 4  # pixels of shift within which a system is the galaxy's own
ROUGHNESS_CAP = np.float32(1.5)  # σ; a few strong features then add nothing to a spectrum's roughness
WAVINESS_CAP = np.float32(6)  # σ; higher, because a poor calibration or a cool star is wavy everywhere
BY_CHANCE = 5.0  # the χ² by which a faint spectrum may seem to lack its lines

_MEDIUM_IN_BROAD = BROAD.width // MEDIUM.width

# Models store these names, so a statistic that changes its meaning needs a new one.
STATISTICS = (
    "emission",  # the strongest narrow excess anywhere
    "clear_emission",  # the same away from known lines, where ordinary spectra vary far less
    "medium_feature",  # the strongest medium feature away from known lines
    "absorption",  # the strongest narrow deficit away from known lines
    "absorption_system",  # the usual absorption lines again, at any other redshift
    "broad_feature",
    "continuum_misfit",  # the mean size of the broad residual
    "extreme_continuum",  # how far the continuum's coefficients lie from an ordinary object's
    "broad_excess",  # the strongest wide bump away from known lines, which the broad and medium scales each see part of
    "blue_misfit",  # continuum_misfit over the blue half, where a star has most of its features and the sky fewest
    "featureless",  # how surely it lacks the lines that every member of its population has
)
CONTINUUM_STATISTICS = ("broad_feature", "continuum_misfit", "extreme_continuum", "broad_excess", "blue_misfit")
# What an ordinary spectrum's statistics depend on.
CONDITIONS = ("depth", "coverage", "roughness", "emission", "colour", "waviness")


class Zones(NamedTuple):
    """Where each statistic looks: 1 or 0 for each pixel or bin."""

    clear: Floats
    clear_bins: Floats
    clear_broad_bins: Floats
    unabsorbed: Floats
    absorption_lines: Ints

    @classmethod
    def on(cls, grid: Grid, lines: LineList) -> Self:
        near = (
            grid.near(lines.strong_emission, WINGS)
            | grid.near(lines.broad_emission, round(lines.broad_wings_km_s / grid.km_s))
            | grid.near(lines.weak_emission, WEAK_CORE)
        )
        absorbed = grid.near(lines.strong_emission + lines.absorption, CORE)
        near[: grid.pixels_below(lines.forest_below)] = absorbed[: grid.pixels_below(lines.forest_below)] = True
        binned = (np.logical_or.reduceat(near, np.arange(0, grid.size, each.width)) for each in (MEDIUM, BROAD))
        clear, clear_bins, clear_broad_bins, unabsorbed = (
            (~mask).astype(np.float32) for mask in (near, *binned, absorbed)
        )
        pixels = grid.pixels_of(lines.absorption)
        return cls(clear, clear_bins, clear_broad_bins, unabsorbed, pixels[grid.holds(pixels)])


@kernel
def measure(zones: Zones, scan: Scan) -> tuple[float, ...]:
    """Each of STATISTICS, in order. None is below zero."""
    narrow, medium, broad = scan.narrow, scan.medium, scan.broad
    clear, clear_bins, clear_broad_bins, unabsorbed, absorption_lines = zones
    emission = clear_emission = medium_feature = absorption = system = np.int32(0)
    for j in range(len(narrow)):
        emission, clear_emission = max(emission, bits(narrow[j])), max(clear_emission, bits(narrow[j] * clear[j]))
        absorption = max(absorption, bits(-narrow[j] * unabsorbed[j]))
    for b in range(len(medium)):
        medium_feature = max(medium_feature, bits(abs(medium[b] * clear_bins[b])))
    shifted = systems(narrow, absorption_lines)
    for j in range(len(shifted)):
        system = max(system, bits(shifted[j]))
    total = observed = extremity = bump = blue = 0.0
    for b in range(len(broad)):
        under = 0.0
        for j in range(b * _MEDIUM_IN_BROAD, min((b + 1) * _MEDIUM_IN_BROAD, len(medium))):
            under += medium[j]
        bump = max(bump, clear_broad_bins[b] * (broad[b] + under / _MEDIUM_IN_BROAD))
        total, observed = total + abs(broad[b]), observed + (scan.shape.weights[b] > 0)
        blue = total / max(observed, len(broad) / 8) if b < len(broad) // 2 else blue  # A few bins say little.
    for coefficient in scan.shape.fit.coefficients:
        extremity += coefficient * coefficient
    return (
        from_bits(emission),
        from_bits(clear_emission),
        from_bits(medium_feature),
        from_bits(absorption),
        from_bits(system),
        strongest(broad),
        total / max(observed, 1),
        np.sqrt(extremity),
        bump,
        blue,
        np.sqrt(max(-own_lines(scan) - BY_CHANCE, 0)),
    )


@summing_kernel
def own_lines(scan: Scan) -> float:
    """Twice the log odds that the spectrum has its population's lines at this redshift, against its having none."""
    (coefficients, root, model), weighted, weights = scan.lines
    explained = np.float32(0)
    for j in range(len(model)):
        explained += model[j] * (weighted[j] + weighted[j] + weights[j] * model[j])
    cost = 0.0
    for k in range(len(coefficients)):
        cost += coefficients[k] ** 2 - 2 * np.log(root[k, k])
    return float(explained - cost)


@summing_kernel
def conditions(scan: Scan, snr: float, coverage: float) -> tuple[float, ...]:
    """Each of CONDITIONS: ln S/N, coverage, the residual's roughness, the emission lines' height, redness, and the
    roughness of the medium scale.
    """
    narrow, total = scan.narrow, np.float32(0)
    for j in range(len(narrow)):
        total += abs(narrow[j]) if abs(narrow[j]) < ROUGHNESS_CAP else ROUGHNESS_CAP
    shape, blue, red = scan.shape.fit.model, 0.0, 0.0
    for b in range(len(shape) // 3):
        blue, red = blue + shape[b], red + shape[len(shape) - 1 - b]
    roughness = float(total) / len(narrow) / max(coverage, 0.01)
    medium, total = scan.medium, np.float32(0)
    for j in range(len(medium)):
        total += abs(medium[j]) if abs(medium[j]) < WAVINESS_CAP else WAVINESS_CAP
    waviness, colour = np.sqrt(float(total) / len(medium) / max(coverage, 0.01)), (red - blue) / (len(shape) // 3)
    return np.log(max(snr, 0.1)), coverage, roughness, np.log1p(scan.emission), colour, waviness


@kernel
def systems(narrow: Floats, lines: Ints) -> Floats:
    """The significance of the absorption lines together, at each shift from −size to size pixels."""
    size, scale = len(narrow), np.float32(-1 / np.sqrt(max(len(lines), 1)))
    totals, depth = np.zeros(2 * size, np.float32), np.empty(size, np.float32)
    for j in range(size):
        depth[j] = scale * (LINE_CAP if narrow[j] > LINE_CAP else -LINE_CAP if narrow[j] < -LINE_CAP else narrow[j])
    for line in lines:
        shifted = totals[size - line :]
        for j in range(size):
            shifted[j] += depth[j]
    for j in range(size - SAME_SYSTEM, size + SAME_SYSTEM + 1):
        totals[j] = 0
    return totals
