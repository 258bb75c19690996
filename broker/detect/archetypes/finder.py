"""Scan every redshift, refine the best few, and rank them: the way of DESI's redrock."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft

from broker.detect.archetypes.bands import BLOCKS, RED_PIXELS, REST_PIXELS, SEEN_PIXELS, STEP, Bands, bands_of
from broker.detect.archetypes.library import FAMILIES, Library, blur_level, library, shipped
from broker.support.arrays import Floats, Ints

AT_REST = REST_PIXELS - SEEN_PIXELS - RED_PIXELS  # the archetypes' pixel at which a spectrum with no redshift begins
STRENGTH_PRECISION = 6  # The strength of an archetype's features is known beforehand to 1 / √6.


class Candidate(NamedTuple):
    spectral_class: str
    type: str
    """For a star, a letter such as K, or white_dwarf, carbon_star or cataclysmic_variable."""
    redshift: float
    redshift_error: float
    """Zero if the redshift was given."""
    gain: float
    """The chi-squared that it explains beyond a smooth continuum, once the strongest features are compressed."""
    share: float
    """The part of the spectrum's structure beyond noise that it explains, from 0 to 1."""
    probability: float
    """That this class and redshift are right. The probabilities of a spectrum's candidates sum to 1 at most."""


class Peak(NamedTuple):
    family: int
    start: int  # the archetypes' pixel at which the spectrum begins
    redshift: float
    error: float


class Fits(NamedTuple):
    """A row for each archetype that was fitted. The first five have a column for each band."""

    overlap: Floats  # of the archetype's features with the spectrum's
    norm: Floats  # and with themselves
    strength: Floats
    explained: Floats  # as a share of the band's power
    merit: Floats  # twice the gain in log-likelihood, if the band's noise is unknown
    tilt: Floats  # of the spectrum's continuum from the archetype's
    bend: Floats
    score: Floats
    archetype: Ints


class Finder:
    """For one spectrum. `resolving_power` is an upper bound. Unless the flux is `calibrated`, its colour is ignored."""

    def __init__(self, wavelength: Floats, flux: Floats, ivar: Floats, resolving_power: float, calibrated: bool = True):
        self._level, self._calibrated = blur_level(resolving_power), calibrated
        self._bands = bands_of(wavelength, flux, ivar, library(self._level).stride)

    def find(self, redshift: float | None = None) -> list[Candidate]:
        """The best few readings, likeliest first, or none if the spectrum is too short.

        Given a redshift, only the classes that can lie there are ranked.
        """
        candidates, evidence = self.readings(redshift)
        if not candidates:
            return []
        arrays = shipped()  # A small neural network, learnt by models/build_archetypes.py, weighs the evidence.
        for layer in range(2):
            evidence = np.maximum(evidence @ arrays[f"weights{layer}"] + arrays[f"biases{layer}"], 0)
        chances = 0.5 + 0.5 * np.tanh((evidence @ arrays["weights2"] + arrays["biases2"])[:, 0] / 2)
        chances /= max(chances.sum(), 1)
        return [candidates[n]._replace(probability=float(chances[n])) for n in np.argsort(-chances, kind="stable")]

    def readings(self, redshift: float | None) -> tuple[list[Candidate], Floats]:
        """Candidates that have no probability yet, and for each a row of the evidence from which it is learnt."""
        bands, archetypes = self._bands, library(self._level)
        peaks = None if redshift is None else list(_declared(redshift, archetypes.stride))
        if bands is None or peaks == []:
            return [], np.empty(0)
        peaks = peaks or list(_scanned(bands, archetypes))
        fits, slope = _refined(bands, archetypes, peaks, self._calibrated)
        chance = 3 * np.sqrt(2 * bands.noise @ (bands.noise / bands.freedom))  # Less structure than this may be noise.
        structure = float(max(bands.power.sum() - 1.1 * bands.noise.sum(), chance))
        classes, types = [family.spectral_class for family in FAMILIES.values()], shipped()["type"][fits.archetype]
        gains = np.maximum(fits.explained @ bands.power, 0).tolist()
        candidates = [
            Candidate(classes[peak.family], kind, peak.redshift, peak.error, gain, min(gain / structure, 1), 0)
            for peak, kind, gain in zip(peaks, types.tolist(), gains, strict=True)
        ]
        quality = [*np.log(bands.power / bands.noise) / 2, np.log(bands.freedom[-1]), bands.strength, slope]
        shared = np.tile([*quality, self._level / 2, self._calibrated, redshift is None], (len(peaks), 1))
        return candidates, np.hstack([_evidence(bands, archetypes, peaks, fits), shared])


def _start(redshift: float, stride: int) -> int:
    return round(float(AT_REST - np.log10(1 + redshift) / STEP) / stride)


def _declared(redshift: float, stride: int) -> Iterator[Peak]:
    for n, family in enumerate(FAMILIES.values()):
        if family.lowest <= redshift <= family.highest:
            yield Peak(n, _start(redshift, stride), redshift, 0)


def _scanned(bands: Bands, archetypes: Library) -> Iterator[Peak]:
    """Each family's best redshifts. A band counts for less the more power it has, be that noise or a foreign light."""
    stride, weighted = archetypes.stride, bands.weight * bands.features
    scale = (bands.freedom / bands.power).astype(np.float32)[:, None]
    spectrum = fft.rfft(np.array([weighted * scale, bands.weight * scale]), REST_PIXELS // stride).conj()
    product = archetypes.transforms[:, :, 0] * spectrum[:, None, 0]
    for band in (1, 2):
        product += archetypes.transforms[:, :, band] * spectrum[:, None, band]
    overlaps, norms = fft.irfft(product, overwrite_x=True)
    for n, (family, scouts) in enumerate(zip(FAMILIES.values(), archetypes.scouts, strict=True)):
        first, last = _start(family.highest, stride) - 1, _start(family.lowest, stride) + 2
        pull = np.maximum(overlaps[scouts, first:last] + STRENGTH_PRECISION * bands.strength, 0)
        gains = (pull**2 / (np.abs(norms[scouts, first:last]) + STRENGTH_PRECISION)).max(axis=0)
        left, reach = gains[1:-1].copy(), round(family.distinct / STEP / stride)
        for _ in range(family.peaks):
            best = int(left.argmax())
            left[max(best - reach, 0) : best + reach + 1] = -1
            before, top, after = gains[best : best + 3].tolist()
            bend = max(2 * top - before - after, 0.01)
            start = first + 1 + best + min(max((after - before) / 2 / bend, -0.5), 0.5)
            redshift = min(max(10 ** (STEP * (AT_REST - start * stride)) - 1, family.lowest), family.highest)
            error = np.hypot((2 / bend) ** 0.5 * np.log(10) * STEP * stride, family.least_error)
            yield Peak(n, first + 1 + best, redshift, float(error) * (1 + redshift))


def _refined(bands: Bands, archetypes: Library, peaks: list[Peak], calibrated: bool) -> tuple[Fits, float]:
    """The best of its family's archetypes at each peak, with a strength for each band, and the continuum's slope."""
    size, weighted, scale = len(bands.continuum), bands.weight * bands.features, bands.freedom / bands.power
    windows = [(archetypes.members[peak.family], ..., slice(peak.start, peak.start + size)) for peak in peaks]
    overlap = np.concatenate([np.vecdot(archetypes.features[window], weighted) for window in windows]) * scale
    norm = np.concatenate([np.vecdot(archetypes.squares[window], bands.weight) for window in windows]) * scale
    strength = np.maximum(overlap + STRENGTH_PRECISION * bands.strength, 0) / (norm + STRENGTH_PRECISION)
    explained = np.minimum(strength * (2 * overlap - strength * norm) / bands.freedom, 0.999)
    merit = -bands.freedom * np.log1p(-explained) - STRENGTH_PRECISION * (strength - bands.strength) ** 2
    few = slice(None, None, size // BLOCKS)
    colours = np.concatenate([archetypes.colour[window][:, few] for window in windows])
    tilt, bend, slope = _colour_misfit(bands.continuum[few], bands.clarity[few] * calibrated, colours)
    score = merit.sum(axis=1) - 4 * np.log1p((tilt / 0.15) ** 2 + (bend / 0.06) ** 2)
    tried = [np.arange(members.start, members.stop) for members, *_ in windows]
    rows = np.array([first + score[first:last].argmax() for first, last in pairwise(np.cumsum([0, *map(len, tried)]))])
    columns = overlap, norm, strength, explained, merit, tilt, bend, score, np.concatenate(tried)
    return Fits(*(column[rows] for column in columns)), slope


def _evidence(bands: Bands, archetypes: Library, peaks: list[Peak], fits: Fits) -> Floats:
    """How well each candidate fits, and by how much it leads each family. All is scaled to about 1."""
    # A lone line can be matched at many redshifts, so it matters what is left without the most telling stretch.
    size, weighted = len(bands.continuum), (bands.weight * bands.features).reshape(3, BLOCKS, -1)
    shapes = [archetypes.features[n, :, peak.start :][:, :size] for n, peak in zip(fits.archetype, peaks, strict=True)]
    blocks = np.vecdot(np.reshape(shapes, (-1, *weighted.shape)), weighted)
    others = fits.overlap - (blocks[..., 1:] + blocks[..., :-1]).max(axis=2) * bands.freedom / bands.power
    family = np.eye(len(FAMILIES))[[peak.family for peak in peaks]]
    rivals = (((1 - np.eye(len(peaks))) * fits.score)[:, :, None] * family).max(axis=1)
    wide = np.hstack([fits.merit, fits.norm, others / np.sqrt(fits.norm + 1), fits.score[:, None] - rivals])
    single = [fits.score / 100, 4 * fits.tilt, 8 * fits.bend, 2 * np.log1p([peak.redshift for peak in peaks])]
    bounded = np.minimum(fits.strength, 3), 2 * np.maximum(fits.explained, -1)
    return np.hstack([family, np.arcsinh(wide / 4) / 2, np.arcsinh(single).T, *bounded])


def _colour_misfit(continuum: Floats, clarity: Floats, colours: Floats) -> tuple[Floats, Floats, float]:
    """How far the spectrum's continuum tilts and bends away from each archetype's, and its own tilt."""
    weight, place = clarity**2 / ((clarity**2).sum() + 1), np.linspace(-1.7, 1.7, len(clarity))
    mean = weight / max(weight.sum(), 1e-9)
    own, place = np.log(np.maximum(continuum, 1e-9)), place - mean @ place
    misfit = own - colours
    misfit -= (misfit @ mean)[:, None]
    ramp = weight * place / np.sqrt(weight @ place**2 + 1e-9)
    tilt = misfit @ ramp
    return tilt, np.sqrt(np.maximum(misfit**2 @ weight - tilt**2, 0)), float(own @ ramp)
