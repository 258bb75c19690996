"""Thin a spectrum and its model to a size that fits an alert, without losing its lines."""

import numpy as np

from broker.arrays import Floats
from broker.model.assessment import Preview
from broker.spectra.grid import Grid

BYTES_PER_POINT = 28  # four numbers in JSON
MOST_POINTS = 900
CLOSE_UPS, CLOSE_UP_PIXELS = 3, 55  # the strongest features keep every pixel this near
LINE, LINE_HEIGHT = 4.0, 0.1  # σ, and share of the median, by which a line's peak stands out from nearby bins


def preview(flux: Floats, ivar: Floats, model: Floats, grid: Grid, close_ups: list[int], room: int) -> Preview:
    """Every pixel near the `close_ups`, and elsewhere one point a bin: its mean, or the peak of a line in it."""
    pixels, points = np.arange(grid.size), min(room // BYTES_PER_POINT, MOST_POINTS)
    whole = np.zeros(grid.size, bool)
    for middle in close_ups[:CLOSE_UPS]:
        whole[max(middle - CLOSE_UP_PIXELS, 0) : middle + CLOSE_UP_PIXELS + 1] = True
    width = -(-grid.size // max(points - int(whole.sum()) - CLOSE_UPS, 1))
    starts = np.flatnonzero(whole | np.roll(whole, 1) | (pixels % width == 0))
    lengths, seen = np.diff(starts, append=grid.size), ivar > 0
    counts = np.add.reduceat(seen, starts, dtype=float)
    counts[counts == 0] = np.nan
    noise = np.where(seen, ivar, np.inf) ** -0.5
    mean_flux, mean_model, mean_variance = (
        np.add.reduceat(np.where(seen, values, 0), starts) / counts for values in (flux, model, noise**2)
    )
    around = np.sort([np.roll(mean_flux, shift) for shift in (-2, 0, 2)], axis=0)[1]
    around = np.where(np.isnan(around), mean_flux, around)
    standing = np.nan_to_num(abs(flux - np.repeat(around, lengths)))
    peaks = np.maximum.reduceat(
        pixels * (standing == np.repeat(np.maximum.reduceat(standing, starts), lengths)), starts
    )
    is_line = standing[peaks] > np.maximum(LINE * noise[peaks], LINE_HEIGHT)
    return Preview(
        wavelength=grid.wavelength(np.where(is_line, peaks, starts + (lengths - 1) / 2)).round(1).tolist(),
        flux=_listed(np.where(is_line, flux[peaks], mean_flux)),
        model=np.where(is_line | np.isnan(counts), model[peaks], mean_model).astype(float).round(3).tolist(),
        noise=_listed(np.where(is_line, noise[peaks], np.sqrt(mean_variance / counts))),
    )


def _listed(values: Floats) -> list[float | None]:
    return [value if value == value else None for value in values.astype(float).round(3).tolist()]
