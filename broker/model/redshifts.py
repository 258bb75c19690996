"""Would the spectrum be an ordinary member of its population at another redshift?"""

import math
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.scan import Scan
from broker.detect.phenomena.contest import leftover, leftover_beyond, strongest_feature
from broker.model.population import LEAST_ERROR_KM_S, Population
from broker.model.routing import suits_redshift
from broker.spectra.classes import STAR
from broker.spectra.preprocess import REDSHIFTS, Batch, preprocess
from broker.spectra.spectrum import Spectrum

WORTH_TRYING = 5.0  # σ of the correlation with the population's mean
APPROACHING = 15  # pixels: the blueshift of the fastest stars
TRIED = 3  # peaks of that correlation, at most
ONE_FEATURE = 100  # pixels on each side of the strongest residual. One line that is out of place proves no redshift.
COST = 25.0  # the χ² by which another redshift may seem better by chance, as other pixels come into view
# The Lyα forest excuses almost anything that is moved into it, so this share of the pixels must stay outside.
STILL_IN_VIEW = 2 / 3


class OtherRedshift(NamedTuple):
    redshift: float
    gain: float  # the χ² that it explains, less the cost
    row: Batch
    scan: Scan


def better_redshift(spectrum: Spectrum, row: Batch, scan: Scan, population: Population) -> OtherRedshift | None:
    examiner, grid = population.examiner, population.grid
    assert examiner
    peaks = population.own_features.peaks(scan, float(examiner.shifts(row)[0]) + APPROACHING, TRIED, WORTH_TRYING)
    redshifts = [(1 + row.redshift[0]) * 10 ** (shift * grid.step) - 1 for shift in peaks]
    if population.summary.classes == (STAR,):
        redshifts = [z for z in redshifts if suits_redshift(population, z)]
    moved = [spectrum.model_copy(update={"redshift": z}) for z in redshifts if REDSHIFTS[0] <= z <= REDSHIFTS[1]]
    if not moved or not len(rows := preprocess(moved, population.preprocessing)[0]):
        return None
    population.standard.apply(rows)
    for n in range(0 if spectrum.flux_calibrated else len(rows)):
        examiner.give_usual_continuum(rows.flux[n], rows.ivar[n])
    scans = [examiner.scan(flux, ivar) for flux, ivar in zip(rows.flux, rows.ivar, strict=True)]
    usable = rows.snr > 0
    if forest := grid.pixels_below(population.lines.forest_below):
        usable &= rows.mask[:, forest:].sum(axis=1) >= STILL_IN_VIEW * row.mask[0, forest:].sum()
    left = [leftover(each) if is_usable else math.inf for each, is_usable in zip(scans, usable, strict=True)]
    best = int(np.argmin(left))
    if leftover_beyond(scan, *strongest_feature(scan, ONE_FEATURE)) < left[best] + COST:
        return None
    if abs(math.log10((1 + rows.redshift[best]) / (1 + row.redshift[0]))) / grid.step * grid.km_s < LEAST_ERROR_KM_S:
        return None
    return OtherRedshift(
        float(rows.redshift[best]), leftover(scan) - left[best] - COST, rows[best : best + 1], scans[best]
    )
