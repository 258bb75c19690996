"""Faults that show once the galaxy is subtracted. Each is masked or mended, so that the rest can be scored."""

from typing import NamedTuple, Self

import numpy as np

from broker.arrays import Bools, Floats, Ints
from broker.detect.edges import mend_edge
from broker.detect.misfit import MEDIUM, Misfit, Scan
from broker.detect.split import KNEE, SHAPE_BIN
from broker.jit import kernel
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.instruments import Instrument
from broker.spectra.preprocess import Batch

SUSPICIOUS = 4.0
ON_SKY_LINE = 1.7
JOIN_RAMPS = (24.0, 150.0, 400.0)


class Sky(NamedTuple):
    """An instrument's weak places, in pixels of the grid at redshift zero."""

    lines: Floats
    airglow_from: float
    bands: Floats
    joins: Floats

    @classmethod
    def of(cls, instrument: Instrument, grid: Grid) -> Self:
        bands, joins = (grid.pixel(r).reshape(-1, 2) for r in (instrument.telluric_bands, instrument.arm_joins))
        return cls(grid.pixel(instrument.sky_lines), float(grid.pixel(instrument.airglow_from)), bands, joins)


def mend(batch: Batch, rows: Ints, scan: Scan, misfit: Misfit, skies: list[Sky], step: float) -> Bools:
    """Mend in place the rows that were scanned, note their faults, and say which of them changed."""
    narrow, medium, broad, vast = (each.values for each in scan.maps)
    peaks = np.column_stack([abs(each.values).max(axis=1) for each in scan.maps])
    changed = np.zeros(len(rows), bool)
    for n in np.flatnonzero(peaks.max(axis=1) > SUSPICIOUS - 0.5):
        row = rows[n]
        flux, ivar, sky = batch.flux[row], batch.ivar[row], skies[batch.instrument[row]]
        shift = np.log10(1 + batch.redshift[row]) / step
        found = 0
        if peaks[n, 1:].max() > SUSPICIOUS - 0.5:
            shape = scan.shape
            level = scan.continuum[n] * (1 + KNEE * np.sinh(scan.lines.values[n] / KNEE))
            level = np.where(ivar > 0, flux / np.maximum(1 + scan.lines.fit.model[n], 0.3), 0)
            weights = (
                scan.lines.weights[n]
                / scan.continuum[n] ** 2
                * (1 - misfit.split.strong * (scan.lines.values[n] + scan.lines.fit.model[n] > 0.05))
            )
            if edge := mend_edge(flux, ivar, level, weights):
                inside = lambda ranges: ((ranges[:, 0] - 5 <= edge + shift) & (edge + shift <= ranges[:, 1] + 5)).any()
                found = Fault.DROPOUT
                if inside(sky.joins) and (ivar[edge - 8 : edge + 8] > 0).sum() > 6:
                    found = Fault.ARM_STEP
            elif _mend_join(
                flux,
                ivar,
                shape.values[n],
                shape.weights[n],
                shape.fit.coefficients[n],
                shape.fit.root[n] @ misfit.shape.vectors,
                sky.joins - shift,
            ):
                found = Fault.ARM_STEP
        if not found:
            found = Fault.TELLURIC_RESIDUAL * _mask_bands(ivar, narrow[n], medium[n], broad[n], sky.bands - shift)
            found |= Fault.SKY_RESIDUAL * _mask_airglow(
                ivar, narrow[n], misfit.split.cores, sky.lines - shift, sky.airglow_from - shift
            )
        if found:
            flux[ivar == 0] = np.nan
            batch.faults[row] |= found
            changed[n] = True
    return changed


@kernel
def _mend_join(
    flux: Floats, ivar: Floats, residual: Floats, weights: Floats, coefficients: Floats, freedom: Floats, joins: Floats
) -> bool:
    bins = len(residual)
    excess = 0.0
    for b in range(bins):
        excess += weights[b] * residual[b] ** 2 - (weights[b] > 0)
    for c in coefficients:
        excess += c * c
    best, amplitude, place, width = 0.0, 0.0, 0.0, 0.0
    weighted = np.empty(bins, np.float32)
    for join in joins:
        for middle in range(max(int(join[0]), 100), min(int(join[1]), len(flux) - 100), SHAPE_BIN // 2):
            for ramp in JOIN_RAMPS:
                score = information = 0.0
                for b in range(bins):
                    shape = _ramp((b + 0.5) * SHAPE_BIN - middle, ramp) - 0.5
                    weighted[b] = weights[b] * shape
                    score += weighted[b] * residual[b]
                    information += weighted[b] * shape
                for vector in freedom:
                    used = np.float32(0)
                    for b in range(bins):
                        used += vector[b] * weighted[b]
                    information -= used * used
                if information > 1 and score * score / information > best:
                    best, amplitude, place, width = score * score / information, score / information, middle, ramp
    if best < max(25.0, 0.5 * excess) or abs(amplitude) < 0.06:
        return False
    for j in range(len(flux)):
        factor = np.float32(np.exp(1.04 * amplitude * (_ramp(j - place, width) - 0.5)))
        flux[j] /= factor
        ivar[j] *= factor * factor * (abs(j - place) > min(width / 2, 60) + 12)
    return True


@kernel
def _ramp(distance: float, width: float) -> float:
    t = min(max(distance / width + 0.5, 0.0), 1.0)
    return t * t * (3 - 2 * t)


@kernel
def _mask_bands(ivar: Floats, narrow: Floats, medium: Floats, broad: Floats, bands: Floats) -> bool:
    found = False
    for band in bands:
        start, stop = max(int(band[0]), 0), min(int(band[1]) + 1, len(ivar))
        sharp = wide = dip = 0.0
        for j in range(start, stop):
            sharp, dip = max(sharp, narrow[j]), max(dip, -narrow[j])
            wide = max(wide, abs(medium[j // MEDIUM.width]) * (ivar[j] > 0))
        if dip > max(SUSPICIOUS + 0.5, 0.5 * sharp) or wide > max(SUSPICIOUS, sharp):
            found = True
            ivar[start:stop] = 0
    return found


@kernel
def _mask_airglow(ivar: Floats, narrow: Floats, cores: Floats, lines: Floats, airglow_from: float) -> bool:
    on_sky = elsewhere = dips = 0
    found = False
    for j in range(1, len(narrow) - 1):
        height = abs(narrow[j])
        if height > SUSPICIOUS and height >= abs(narrow[j - 1]) and height > abs(narrow[j + 1]):
            nearest = np.inf
            for line in lines:
                nearest = min(nearest, abs(line - j))
            if nearest < ON_SKY_LINE:
                found = True
                ivar[max(j - 4, 0) : j + 5] = 0
            if j > airglow_from and not cores[j]:
                on_sky += nearest < ON_SKY_LINE
                elsewhere += nearest >= ON_SKY_LINE
                dips += narrow[j] < 0
    if on_sky >= max(3, elsewhere) or (dips >= 2 and on_sky + elsewhere >= 4) or on_sky + elsewhere >= 8:
        found = True
        first = len(narrow)
        for j in range(len(narrow) - 1, max(int(airglow_from), 0), -1):
            first = j if abs(narrow[j]) > SUSPICIOUS and not cores[j] else first
        ivar[max(first - 5, 0) :] = 0
    return found


def skies(settings):
    return [Sky.of(instrument, settings.grid) for instrument in settings.instruments.values()]
