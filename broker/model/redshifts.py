"""Would the spectrum be an ordinary member of its population at another redshift?"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.scan import Scan
from broker.detect.phenomena.contest import leftover, leftover_beyond, strongest_feature
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import Example
from broker.detect.phenomena.templates import Templates
from broker.model.population import Population
from broker.spectra.preprocess import REDSHIFTS, Batch, preprocess
from broker.spectra.spectrum import Spectrum

LEAST_ERROR_KM_S = 250  # about where the fit of a small velocity gives out
WORTH_TRYING = 5.0  # σ of the correlation with the population's mean
APPROACHING = 15  # pixels: the blueshift of the fastest stars
TRIED = 3  # peaks of that correlation, at most
ONE_FEATURE = 100  # pixels on each side of the strongest residual. One line that is out of place proves no redshift.
COST = 25.0  # the χ² by which another redshift may seem better by chance, as other pixels come into view


class OtherRedshift(NamedTuple):
    redshift: float
    gain: float  # the χ² that it explains, less the cost
    row: Batch
    scan: Scan


def better_redshift(spectrum: Spectrum, row: Batch, scan: Scan, population: Population) -> OtherRedshift | None:
    examiner, grid = population.examiner, population.grid
    assert examiner
    peaks = _own_features(population).peaks(scan, float(examiner.shifts(row)[0]) + APPROACHING, TRIED, WORTH_TRYING)
    redshifts = [(1 + row.redshift[0]) * 10 ** (shift * grid.step) - 1 for shift in peaks]
    moved = [spectrum.model_copy(update={"redshift": z}) for z in redshifts if REDSHIFTS[0] <= z <= REDSHIFTS[1]]
    if not moved or not len(rows := preprocess(moved, population.preprocessing)[0]):
        return None
    population.standard.apply(rows)
    scans = [examiner.scan(flux, ivar) for flux, ivar in zip(rows.flux, rows.ivar, strict=True)]
    left = [leftover(each) if snr > 0 else math.inf for each, snr in zip(scans, rows.snr, strict=True)]
    best = int(np.argmin(left))
    if leftover_beyond(scan, *strongest_feature(scan, ONE_FEATURE)) < left[best] + COST:
        return None
    if abs(math.log10((1 + rows.redshift[best]) / (1 + row.redshift[0]))) / grid.step * grid.km_s < LEAST_ERROR_KM_S:
        return None
    return OtherRedshift(
        float(rows.redshift[best]), leftover(scan) - left[best] - COST, rows[best : best + 1], scans[best]
    )


@lru_cache(maxsize=32)
def _own_features(population: Population) -> Templates:
    """The population's mean with and without its emission lines, free to lie wherever it overlaps the grid well."""
    assert population.examiner
    grid, split = population.grid, population.examiner.misfit.split
    wavelength, reach = (
        grid.wavelength(np.arange(grid.size)),
        0.6 * grid.size * population.summary.usual_coverage * grid.km_s,
    )
    means = [split.guide]
    if len(split.strong_lines) and not population.lines.features_anywhere:
        means.append(split.template - split.guide + 1)
    anywhere = Phenomenon(
        name="itself",
        sharp_features=not population.lines.features_anywhere,
        spectra="mean",
        share=0,
        velocities_km_s=(-reach, reach),
        least_velocity_km_s=LEAST_ERROR_KM_S,
    )
    return Templates(anywhere, [Example("", "", math.nan, wavelength, mean) for mean in means], grid)
