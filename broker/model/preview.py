"""Thin a spectrum and its model to a size that fits an alert, without losing its lines."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from pydantic_core import to_json

from broker.jit import kernel
from broker.model.evidence import Evidence
from broker.model.pictures import Picture, as_fitted
from broker.model.population import Population
from broker.records.preview import LeftOut, Preview
from broker.spectra.classes import GALAXY, class_name
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.instruments import Instrument
from broker.spectra.native import native_pixels
from broker.spectra.observation import usable_redshift
from broker.spectra.preprocess import Batch, Cleaned, on_lattice, on_own_grid
from broker.spectra.spectrum import Spectrum
from broker.spectra.velocity import REACH
from broker.support.arrays import Floats, Ints
from broker.support.errors import Rejection

BYTES_PER_NUMBER = 7  # in JSON
MOST_POINTS = 900
CLOSE_UPS, CLOSE_UP_PIXELS = 6, 40  # the strongest features keep every pixel this near
LINE, LINE_HEIGHT = 4.0, 0.1  # σ, and share of the median, by which a line's peak stands out from nearby bins
MOST_STRETCHES, STRETCH_POINTS = 24, 160  # for what was left out; the stretches share the points by their widths
NARROW = 16  # pixels; a spike or a sky line masks no more, and a stretch so short keeps them all
NEIGHBOURS = 100  # judged pixels from which a stretch takes its scale


def preview_of(picture: Picture, room: int = MOST_POINTS * 4 * BYTES_PER_NUMBER) -> Preview:
    """With its redshift, its marked lines and all that was left out, in `room` bytes."""
    grid, judged = picture.grid, picture.judged
    left_out = _left_out(judged.spectrum, judged.row, judged.population) if judged else []
    lines = [(name, round(float(grid.wavelength(pixel)), 1)) for name, pixel in picture.lines if 0 <= pixel < grid.size]
    close_ups = [each.peak for each in picture.departures if not each.is_broad]
    room -= len(to_json([left_out, lines]))
    drawn = preview(picture.flux, picture.ivar, picture.model, grid, close_ups, room, picture.light)
    drawn_as = judged.population.spectral_class if judged else GALAXY
    placed = {"redshift": round(picture.redshift, 7), "spectral_class": drawn_as}
    return drawn.model_copy(update=placed | {"left_out": left_out, "lines": lines})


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


def plain_preview(spectrum: Spectrum, evidence: Evidence | None) -> Preview:
    """A spectrum with nothing singled out. Unless it was examined and placed, it has no model."""
    if evidence and evidence.is_placed and np.isfinite((picture := as_fitted(evidence)).model).all():
        return preview_of(picture)
    redshift = usable_redshift(spectrum.redshift)
    try:
        grid, flux, ivar = on_own_grid(spectrum, Grid(), redshift or 0)
    except Rejection:
        return Preview(wavelength=[], flux=[], model=[], noise=[])
    drawn = preview_of(Picture(grid, redshift or 0, flux, ivar, np.zeros_like(flux), []))
    frame = "observed" if redshift is None else "rest"
    return drawn.model_copy(update={"model": [], "frame": frame, "spectral_class": class_name(spectrum.spectral_class)})


def _left_out(spectrum: Spectrum, row: Batch, population: Population) -> list[LeftOut]:
    """The widest stretches that the row lacks, with the pixels that the sender gave there."""
    grid, redshift = population.grid, float(row.redshift[0])
    instrument = list(population.preprocessing.instruments.values())[row.instrument[0]]
    origin, flux, ivar = on_lattice(Cleaned(native_pixels(spectrum), redshift, 0, 0), grid)
    pixels = origin + np.arange(len(flux))
    judged = grid.holds(pixels) & row.mask[0].take(pixels, mode="clip")
    beyond = ~judged & ~grid.holds(pixels, REACH)  # Taking out a velocity empties the grid's last few pixels.
    bounds = [0, *np.flatnonzero(np.diff(judged) | np.diff(beyond)) + 1, len(pixels)]
    runs = [(start, stop) for start, stop in pairwise(bounds) if not judged[start] and stop - start > 1]
    if not len(shared := np.flatnonzero(judged & (ivar > 0))):
        return []
    stretches, step = [], -(-np.count_nonzero(~judged) // STRETCH_POINTS)
    for start, stop in sorted(sorted(runs, key=lambda run: run[0] - run[1])[:MOST_STRETCHES]):
        first, last = grid.wavelength(origin + np.array([start, stop]) - 0.5).round(1).tolist()
        if not beyond[start] and 2 * np.count_nonzero(ivar[start:stop]) <= stop - start:
            stretches.append(LeftOut(span=(first, last), reason="no good pixels were sent", wavelength=[], flux=[]))
            continue
        middle = np.searchsorted(shared, start)
        near = shared[max(middle - NEIGHBOURS // 2, 0) : middle + NEIGHBOURS // 2]
        scale = row.flux[0][pixels[near]] @ flux[near] / (flux[near] @ flux[near])
        edges = np.append(np.arange(start, stop, 1 if stop - start <= NARROW else step), stop)
        places, fluxes, _, _ = _points(flux * scale, ivar / scale**2, flux, edges)
        observed, faults = (first * (1 + redshift), last * (1 + redshift)), Fault(int(row.faults[0]))
        why = "outside the model's range" if beyond[start] else _why(*observed, stop - start, faults, instrument)
        wavelength = grid.wavelength(origin + places).round(1).tolist()
        stretches.append(LeftOut(span=(first, last), reason=why, wavelength=wavelength, flux=_listed(fluxes.round(3))))
    return stretches


def _why(first: float, last: float, pixels: int, faults: Fault, instrument: Instrument) -> str:
    """A row's faults have no places, so a masked stretch is put down to those that could lie at its wavelengths."""

    def touches(ranges: Iterable[tuple[float, float]]) -> bool:
        return any(low <= last and first <= high for low, high in ranges)

    if pixels <= 2 * NARROW and touches((line, line) for line in instrument.bright_sky_lines):
        return "a bright sky line"
    on_sky = last > instrument.airglow_from or touches((line, line) for line in instrument.sky_lines)
    possible = {
        "a spike": Fault.SPIKE in faults and pixels <= NARROW,
        "a sky residual": Fault.SKY_RESIDUAL in faults and on_sky,
        "a telluric residual": Fault.TELLURIC_RESIDUAL in faults and touches(instrument.telluric_bands),
        "a step between arms": Fault.ARM_STEP in faults,
        "a dropout": Fault.DROPOUT in faults,
    }
    return " or ".join(name for name, is_possible in possible.items() if is_possible) or "too little signal"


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
        seen = total = modelled = variance = np.float64(0)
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
