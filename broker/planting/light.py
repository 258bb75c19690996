"""Add light to a spectrum, or take some away. The noise stays as it was."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from broker.detect.phenomena.definitions import UNEXPLAINED, WRONG_REDSHIFT, Phenomenon
from broker.detect.phenomena.library import Example, library_from, shipped_library
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats

HELD_OUT = Path(__file__).with_name("held_out.npz")
VELOCITIES_TRIED = 200
FWHM = 2.355  # of a Gaussian, in σ
Range = tuple[float, float]


@cache
def held_out_supernovae() -> Sequence[Example]:
    """Real supernovae from which no naming has learnt. CREDITS.md says whose they are."""
    with np.load(HELD_OUT, allow_pickle=False) as arrays:
        return library_from(dict(arrays))["supernovae"]


def plant(
    spectrum: Spectrum, phenomenon: Phenomenon, strength: float, rng: Generator, examples: Sequence[Example] = ()
) -> Spectrum:
    """A phenomenon at a random velocity of those that it allows, with its own redshift in `planted_redshift`.

    One that is defined by spectra takes one of `examples`, which by default are the shipped set that it names.
    """
    if phenomenon.spectra:
        examples = examples or shipped_library()[phenomenon.spectra]
        example = examples[int(rng.integers(len(examples)))]
        places = np.linspace(example.wavelength[0], example.wavelength[-1], 20)
        redshift = _redshift_in_view(spectrum, phenomenon, places, np.ones(len(places)), rng)
        return _noted(with_example(spectrum, example, strength, redshift), phenomenon.name)
    centres, heights = np.array([line[1:] for line in phenomenon.lines]).T
    redshift = _redshift_in_view(spectrum, phenomenon, centres, heights, rng)
    centres, heights = centres * (1 + redshift), heights * rng.lognormal(0, 0.25, len(heights))
    heights *= strength / max(abs(heights[_in_view(spectrum, centres)]), default=np.inf)
    planted = with_lines(spectrum, centres, heights, log_uniform(phenomenon.widths_km_s, rng), rng)
    return _noted(planted, phenomenon.name, planted_redshift=redshift)


def with_example(spectrum: Spectrum, example: Example, strength: float, redshift: float | None = None) -> Spectrum:
    """An example's light, at the spectrum's redshift or another. Its peak is its 90th percentile in view."""
    redshift = (spectrum.redshift or 0) if redshift is None else redshift
    light = np.interp(spectrum.wavelength / (1 + redshift), example.wavelength, example.flux)  # level beyond its ends
    peak = np.quantile(light[_good(spectrum)], 0.9)
    planted = _plus(spectrum, strength * light / peak) if peak > 0 else spectrum
    return _noted(planted, example.source, planted_type=example.type, planted_redshift=redshift)


def unexplained_line(spectrum: Spectrum, strength: float, rng: Generator, widths_km_s: Range = (80, 400)) -> Spectrum:
    """One Gaussian line, anywhere but in the outer tenths of the spectrum. A negative strength absorbs."""
    centre = np.quantile(spectrum.wavelength[_good(spectrum)], rng.uniform(0.1, 0.9))
    planted = with_lines(spectrum, [centre], [strength], log_uniform(widths_km_s, rng), rng)
    return _noted(planted, UNEXPLAINED, planted_wavelength=float(centre))


def bump(spectrum: Spectrum, strength: float, rng: Generator) -> Spectrum:
    return unexplained_line(spectrum, strength, rng, (1500, 9000))


def trough(spectrum: Spectrum, strength: float, rng: Generator) -> Spectrum:
    return unexplained_line(spectrum, -strength, rng, (400, 4000))


def blue_flare(spectrum: Spectrum, strength: float, rng: Generator) -> Spectrum:
    """A featureless black body of 15,000 to 50,000 K."""
    rest = np.geomspace(900, 12_000, 200)
    glow = (5500 / rest) ** 5 / np.expm1(1.439e8 / rest / log_uniform((15_000, 50_000), rng))
    return with_example(spectrum, Example("blue_flare", "", np.nan, rest, glow), strength)


def wrong_redshift(spectrum: Spectrum, rng: Generator, errors_km_s: Range = (1500, 30_000)) -> Spectrum:
    """The same pixels under a redshift that is too high or, where it stays positive, too low."""
    true, factor = spectrum.redshift or 0, np.exp(log_uniform(errors_km_s, rng) / LIGHT_KM_S)
    wrong = (1 + true) * (1 / factor if rng.random() < 0.5 and factor < 1 + true else factor) - 1
    return _noted(spectrum.model_copy(update={"redshift": float(wrong)}), WRONG_REDSHIFT, planted_redshift=true)


def signal_to_noise(spectrum: Spectrum) -> float:
    """The median flux over the median noise of a pixel. A strength of 5 / this is five times the noise."""
    good = _good(spectrum)
    return float(np.median(spectrum.flux[good]) * np.sqrt(np.median(spectrum.ivar[good])))


def log_uniform(ends: Range, rng: Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(ends))))


def _redshift_in_view(
    spectrum: Spectrum, phenomenon: Phenomenon, places: Floats, heights: Floats, rng: Generator
) -> float:
    """One that the phenomenon allows, and at which at least half as much of it is in view as at the best."""
    km_s = rng.uniform(*phenomenon.velocities_km_s, VELOCITIES_TRIED)
    stretch = np.exp(km_s / LIGHT_KM_S) * (1 + (spectrum.redshift or 0) * (phenomenon.frame == "object"))
    allowed = (abs(km_s) >= phenomenon.least_velocity_km_s) & ((stretch >= 1) | (not phenomenon.has_own_redshift))
    seen = np.where(allowed, _in_view(spectrum, stretch[:, None] * places) @ abs(heights), -1)
    return float(stretch[np.argmax(seen >= seen.max() / 2)] - 1)


def with_lines(spectrum: Spectrum, centres: ArrayLike, heights: ArrayLike, km_s: float, rng: Generator) -> Spectrum:
    """Gaussians with a σ of `km_s`, at observed wavelengths. One too narrow for the instrument is spread."""
    wavelength = np.sort(spectrum.wavelength[_good(spectrum)])
    half_pixel = 0.5 * float(np.median(np.diff(wavelength) / wavelength[1:]))
    width = max(km_s / LIGHT_KM_S, half_pixel, 1 / FWHM / (spectrum.resolution or np.inf))
    distances = (spectrum.wavelength[:, None] / np.asarray(centres) - 1) / width
    lines = np.exp(-0.5 * np.minimum(distances**2, 100)) @ np.asarray(heights) * km_s / LIGHT_KM_S / width
    absorbed = spectrum.flux * lines.clip(-1, 0)
    # Absorption dims the light and not the noise, so the noise that it took is put back.
    sigma = np.where(_good(spectrum), spectrum.ivar, np.inf) ** -0.5 * np.sqrt(1 - (1 + lines.clip(-1, 0)) ** 2)
    return _plus(spectrum, lines.clip(0), absorbed + sigma * rng.standard_normal(len(sigma)))


def _plus(spectrum: Spectrum, shares: Floats, flux: Floats | float = 0) -> Spectrum:
    level = abs(np.median(spectrum.flux[_good(spectrum)]))
    return spectrum.model_copy(update={"flux": spectrum.flux + level * shares + flux})


def _noted(spectrum: Spectrum, name: str, **truth: float | str) -> Spectrum:
    return spectrum.model_copy(update={"metadata": spectrum.metadata | {"planted": name} | truth})


def _good(spectrum: Spectrum) -> np.ndarray:
    return (spectrum.ivar > 0) & np.isfinite(spectrum.flux) & (spectrum.wavelength > 0)


def _in_view(spectrum: Spectrum, wavelengths: Floats) -> np.ndarray:
    seen = spectrum.wavelength[_good(spectrum)]
    return np.asarray((wavelengths > seen.min()) & (wavelengths < seen.max()))
