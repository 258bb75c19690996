"""Thin a spectrum and its model to a size that fits an alert, without losing its lines."""

import numpy as np

from broker.jit import kernel
from broker.model.population import Population
from broker.records.assessment import Preview
from broker.spectra.grid import Grid
from broker.spectra.preprocess import Preprocessing, on_own_grid, preprocess
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats, Ints

BYTES_PER_NUMBER = 7  # in JSON
MOST_POINTS = 900
CLOSE_UPS, CLOSE_UP_PIXELS = 6, 40  # the strongest features keep every pixel this near
LINE, LINE_HEIGHT = 4.0, 0.1  # σ, and share of the median, by which a line's peak stands out from nearby bins


def preview(
    flux: Floats,
    ivar: Floats,
    model: Floats,
    grid: Grid,
    close_ups: list[int],
    room: int,
    component: Floats | None = None,
) -> Preview:
    """Every pixel near the `close_ups`, and elsewhere one point a bin: its mean, or the peak of a line in it."""
    pixels, points = (
        np.arange(grid.size),
        min(room // (BYTES_PER_NUMBER * (4 if component is None else 5)), MOST_POINTS),
    )
    whole = np.zeros(grid.size, bool)
    reach = min(CLOSE_UP_PIXELS, points // 4 // max(len(close_ups), 1))  # half of the points are kept for the rest
    for middle in close_ups[:CLOSE_UPS]:
        whole[max(middle - reach, 0) : middle + reach + 1] = True
    seen = np.flatnonzero(ivar > 0)
    first, stop = (seen[0], seen[-1] + 1) if len(seen) else (0, grid.size)  # beyond these the model is a guess
    width = -(-(stop - first) // max(points - int(whole.sum()) - CLOSE_UPS, 1))
    starts = np.flatnonzero(whole | np.roll(whole, 1) | (pixels % width == 0))
    edges = np.concatenate([[first], starts[(starts > first) & (starts < stop)], [stop]])
    places, *columns = _points(flux, ivar, model.astype(np.float32), edges)
    fluxes, models, noises = np.round(columns, 3)
    return Preview(
        wavelength=grid.wavelength(places).round(1).tolist(),
        flux=_listed(fluxes),
        model=models.tolist(),
        noise=_listed(noises),
        component=None
        if component is None
        else _points(flux, ivar, component.astype(np.float32), edges)[2].round(3).tolist(),
    )


def plain_preview(spectrum: Spectrum, population: Population | None) -> Preview:
    """A spectrum with nothing singled out. With no population, or one that cannot take it, it has no model."""
    room = MOST_POINTS * 4 * BYTES_PER_NUMBER
    if population and len(row := preprocess([spectrum], population.preprocessing)[0]) and row.snr[0] > 0:
        population.measure(row)
        cluster = population.fisher.score(row.flux).cluster[0]
        model = population.fisher.means[cluster].astype(np.float32)
        if examiner := population.examiner:
            scan = examiner.scan(row.flux[0], row.ivar[0])
            model = examiner.misfit.split.join(scan.shape.fit.model, scan.lines.fit.model)
        if np.isfinite(model).all():
            return preview(row.flux[0], row.ivar[0], model, population.grid, [], room)
    if (own := on_own_grid(spectrum, Preprocessing().grid)) is None:
        return Preview(wavelength=[], flux=[], model=[], noise=[])
    grid, flux, ivar = own
    return preview(flux, ivar, np.zeros_like(flux), grid, [], room).model_copy(update={"model": []})


def _listed(values: Floats) -> list[float | None]:
    listed: list[float | None] = values.tolist()
    for missing in np.flatnonzero(np.isnan(values)).tolist():
        listed[missing] = None
    return listed


@kernel
def _points(flux: Floats, ivar: Floats, model: Floats, edges: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """The place, flux, model and noise of each bin between the edges."""
    count = len(edges) - 1
    places, means, models, noises = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for b in range(count):
        seen = total = modelled = variance = 0.0
        for j in range(edges[b], edges[b + 1]):
            if ivar[j] > 0:
                seen, total, modelled, variance = seen + 1, total + flux[j], modelled + model[j], variance + 1 / ivar[j]
        places[b], means[b], noises[b] = (edges[b] + edges[b + 1] - 1) / 2, total / seen, np.sqrt(variance) / seen
        models[b] = modelled / seen if seen else model[edges[b + 1] - 1]
    fluxes = means.copy()
    for b in range(count):
        around, peak, height = _middle(means[b], means[(b - 2) % count], means[(b + 2) % count]), 0, 0.0
        for j in range(edges[b], edges[b + 1]):
            if abs(flux[j] - around) >= height:
                peak, height = j, abs(flux[j] - around)
        if height > LINE_HEIGHT and height * np.sqrt(ivar[peak]) > LINE:
            places[b], fluxes[b], models[b], noises[b] = peak, flux[peak], model[peak], 1 / np.sqrt(ivar[peak])
    return places, fluxes, models, noises


@kernel
def _middle(own: float, left: float, right: float) -> float:
    """The median of a bin and two neighbours. One that is missing counts as highest, and two leave the bin itself."""
    low, high = (right, left) if right < left or left != left else (left, right)
    return low if own < low else high if own > high else own
