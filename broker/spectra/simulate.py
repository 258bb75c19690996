"""Simulated galaxies, quasars and stars like the SDSS's, for the demo and tests. They are believable, not physical."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.random import Generator

from broker import planting
from broker.detect.phenomena.definitions import PROVIDED
from broker.spectra.classes import GALAXY, QSO, STAR, noun
from broker.spectra.lines import ABSORPTION, LIGHT_KM_S, STRONG_EMISSION, WEAK_EMISSION
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats

Planter = Callable[[Spectrum, Generator], Spectrum]

WAVELENGTH = 10 ** (3.58 + 1e-4 * np.arange(3840))
INSTRUMENT_KM_S = 60.0
FIBERS = 640
FIRST_EXPOSURE = datetime(2025, 1, 1, tzinfo=UTC)

# The continuum of an old and of a young stellar population, at these rest wavelengths.
_KNOTS = (2000, 3000, 3600, 3900, 4050, 4300, 4550, 5100, 5400, 6200, 7200, 8200, 10000)
_OLD = (0.02, 0.12, 0.35, 0.45, 0.75, 0.8, 1.0, 0.98, 1.02, 1.0, 0.88, 0.78, 0.6)
_YOUNG = (2.2, 1.6, 1.3, 1.7, 1.8, 1.6, 1.45, 1.15, 1.03, 0.8, 0.6, 0.45, 0.3)
# Equivalent widths in Å of absorption lines in each population.
_OLD_WIDTHS = {"Ca II K": 9, "Ca II H": 8, "G band": 4, "Mg b": 2, "Na D": 1.8, "Mg II": 5}
_YOUNG_WIDTHS = {"Ca II H": 6, "Hδ": 6, "Hγ": 5.5, "Hβ": 5, "Hα": 2.5}
_ABSORBED = np.array([line.wavelength for line in ABSORPTION])
_WIDTHS = np.array([[_OLD_WIDTHS.get(name, 1.3), _YOUNG_WIDTHS.get(name, 0.4)] for name, _ in ABSORPTION])
# Emission relative to Hα, in metal-rich and in metal-poor gas.
_STRONG = (
    (0.3, 0.9), (0.35, 0.35), (0.03, 0.4), (0.09, 1.2), (0.15, 0.02), (1, 1), (0.45, 0.06), (0.15, 0.16), (0.11, 0.11),
)  # fmt: skip
_WEAK = {"Hγ": (0.16, 0.16), "Hδ": (0.09, 0.09), "Hε": (0.05, 0.05), "[Ne III]": (0, 0.06), "[O I]": (0.02, 0.02)}
_EMITTED = np.array([line.wavelength for line in STRONG_EMISSION + WEAK_EMISSION])
_RATIOS = np.array([*_STRONG, *(_WEAK.get(name, (0.002, 0.008)) for name, _ in WEAK_EMISSION)])
# A quasar's broad lines: their rest wavelengths, and heights above a continuum of one.
_BROAD = np.array(
    [(1215.7, 2.6), (1240.8, 0.7), (1399.4, 0.3), (1549.5, 1.2), (1640.4, 0.15), (1908.7, 0.45), (2799.1, 0.6)]
).T
_BALMER = np.array([3836.5, 3890.2, 3971.2, 4102.9, 4341.7, 4862.7, 6564.6])


def _lines(rest: Floats, centres: Sequence[float] | Floats, heights: Sequence[float] | Floats, km_s: float) -> Floats:
    """The sum of Gaussian lines on the logarithmic grid `rest`."""
    step = np.log(rest[1] / rest[0])
    sigma, centre = km_s / LIGHT_KM_S / step, np.log(np.asarray(centres) / rest[0])[:, None] / step
    pixel = centre.astype(int) + np.arange(-int(5 * sigma) - 1, int(5 * sigma) + 2)
    profile = np.asarray(heights)[:, None] * np.exp(-0.5 * ((pixel - centre) / sigma) ** 2)
    inside = (pixel >= 0) & (pixel < len(rest))
    return np.bincount(pixel[inside], profile[inside], len(rest)).astype(float)


def _lines_of_area(rest: Floats, centres: Floats, areas: Floats, km_s: float) -> Floats:
    seen = float(np.hypot(km_s, INSTRUMENT_KM_S))
    return _lines(rest, centres, areas * LIGHT_KM_S / (np.sqrt(2 * np.pi) * centres * seen), seen)


def _galaxy(rest: Floats, rng: Generator) -> Floats:
    """Noiseless flux, with a median of one."""
    young = rng.beta(1, 25) if rng.random() < 0.45 else rng.beta(2.5, 3.5)
    dispersion = (200 - 150 * young) * rng.lognormal(0, 0.2)
    stars = (1 - young) * np.interp(rest, _KNOTS, _OLD) + young * np.interp(rest, _KNOTS, _YOUNG)
    widths = _WIDTHS @ [1 - young, young] * rng.lognormal(0, 0.1)
    stars *= np.exp(-_lines_of_area(rest, _ABSORBED, widths, 1.5 * dispersion))
    poor = np.clip(young + rng.normal(-0.1, 0.15), 0, 1)
    h_alpha = 70 * young**1.5 * rng.lognormal(0, 0.35)
    gas = _lines_of_area(rest, _EMITTED, h_alpha * _RATIOS @ [1 - poor, poor], 0.5 * dispersion)
    flux = (stars + gas) * np.exp(-rng.gamma(3, 0.05 + 0.1 * young) * 5500 / rest)
    return np.asarray(flux / np.median(flux))


def _quasar(rest: Floats, rng: Generator) -> Floats:
    centres, heights = _BROAD[0], _BROAD[1] * rng.lognormal(0, 0.25) * rng.lognormal(0, 0.1, _BROAD.shape[1])
    width = 1500 * rng.lognormal(0, 0.2)
    lines = _lines(rest, centres, 0.6 * heights, width) + _lines(rest, centres, 0.4 * heights, 2.5 * width)
    flux = (rest / 2000) ** rng.normal(-1.5, 0.3) * (1 + lines)
    flux *= np.exp(-_lines(rest, rng.uniform(950, 1210, 150), rng.exponential(0.3, 150), 80))  # the Lyα forest
    return np.asarray(flux / np.median(flux))


def _star(rest: Floats, rng: Generator) -> Floats:
    """A black body of type A to K. The hotter it is, the stronger is its hydrogen and the weaker its metals."""
    heat, metals = rng.beta(2, 3), rng.lognormal(0, 0.25)
    glow = rest**-5 / np.expm1(1.439e8 / rest / (4500 + 4500 * heat))
    depth = _lines_of_area(rest, _ABSORBED, _WIDTHS[:, 0] * metals * (1 - heat), 200)
    depth += _lines_of_area(rest, _BALMER, np.full(len(_BALMER), 1 + 12 * heat**2), 200 + 300 * heat)
    flux = glow * np.exp(-depth)
    return np.asarray(flux / np.median(flux))


def _unknown_line(host: Spectrum, rng: Generator) -> Spectrum:
    """It is at a shorter wavelength in a quasar, whose optical light is not seen."""
    place = rng.uniform(5350, 5750) * (0.4 if host.spectral_class == QSO else 1) * (1 + (host.redshift or 0))
    return planting.with_lines(host, [place], [rng.uniform(2, 3)], 150, rng)


def _supernova(host: Spectrum, rng: Generator) -> Spectrum:
    """Always the same type Ia, so that several make a family."""
    example = next(each for each in planting.held_out_supernovae() if each.source == "2001da")
    return planting.with_example(host, example, rng.uniform(0.8, 1.3))


def _provided(name: str, strengths: tuple[float, float], **narrowed: tuple[float, float]) -> Planter:
    phenomenon = next(each for each in PROVIDED if each.name == name and each.lines).model_copy(update=narrowed)
    return lambda host, rng: planting.plant(host, phenomenon, rng.uniform(*strengths), rng)


NOVELTIES: dict[str, Planter] = {
    "unknown_line": _unknown_line,
    "supernova": _supernova,
    "second_redshift": _provided("second_galaxy", (2, 3), velocities_km_s=(17_000, 40_000), widths_km_s=(100, 100)),
    "broad_lines": _provided("broad_lines", (0.8, 1.5), velocities_km_s=(0, 0), widths_km_s=(2000, 3500)),
}
# Each class's light, and the lowest and the span of its redshifts.
_CLASSES = {GALAXY: (_galaxy, 0.01, 0.28), QSO: (_quasar, 1.6, 1.2), STAR: (_star, -0.0003, 0.001)}
# The sky and the instrument's falling response raise the noise at both ends, and under the bright sky lines.
_NOISE = np.interp(WAVELENGTH, (3800, 4400, 5700, 5950, 6300, 7500, 9200), (2.2, 1.1, 0.9, 1.2, 0.85, 0.9, 1.7))
_NOISE *= 1 + _lines(WAVELENGTH, (5578.9, 5894.6, 6302.0, 6365.5), (5, 1, 2, 0.7), 80)


def simulate(
    count: int,
    seed: int = 0,
    *,
    novelties: int = 0,
    kinds: Sequence[str] = tuple(NOVELTIES),
    redshift: float | None = None,
    snr: float | None = None,
    spectral_class: str = GALAXY,
) -> Iterator[Spectrum]:
    """`count` objects of one class, of which `novelties`, evenly spread, have one of `kinds` planted in them.

    The kind is in `metadata["planted"]`. Redshift and median signal-to-noise ratio vary unless they are given.
    An object depends only on its class, the seed and its place in the sequence.
    """
    if novelties > count:
        raise ValueError(f"cannot plant {novelties} novelties in {count} {noun(spectral_class, plural=True)}")
    planted = {(2 * n + 1) * count // (2 * novelties): kinds[n % len(kinds)] for n in range(novelties)}
    for serial in range(count):
        spectrum = _observe(seed, serial, redshift, snr, spectral_class)
        if kind := planted.get(serial):
            spectrum = NOVELTIES[kind](spectrum, np.random.default_rng([seed, serial, 1]))
        yield spectrum.model_copy(update={"metadata": {"planted": kind}}) if kind else spectrum


def _observe(seed: int, serial: int, redshift: float | None, snr: float | None, spectral_class: str) -> Spectrum:
    rng, (light, nearest, span) = np.random.default_rng([seed, serial]), _CLASSES[spectral_class]
    name = "simulated" if spectral_class == GALAXY else f"simulated-{noun(spectral_class)}"
    drawn_redshift, drawn_snr = nearest + span * rng.beta(2.2, 5), np.clip(rng.lognormal(2.7, 0.4), 5, 50)
    redshift, snr = drawn_redshift if redshift is None else redshift, snr or drawn_snr
    rest = WAVELENGTH / (1 + redshift)
    flux = light(rest, rng)
    sigma = _NOISE * np.sqrt(0.7 + 0.3 * flux) / snr
    level = 1.2 * snr  # in the SDSS's unit, 1e-17 erg/s/cm²/Å
    ivar = (level * sigma) ** -2
    gap = rng.integers(len(ivar))
    ivar[gap : gap + rng.geometric(0.2)] = 0
    exposure, fiber = divmod(serial, FIBERS)
    return Spectrum(
        spectrum_id=f"{name}-{seed}-{serial:06}",
        wavelength=WAVELENGTH,
        flux=level * (flux + sigma * rng.standard_normal(len(flux))),
        ivar=ivar,
        redshift=redshift,
        object_id=f"simulated-{noun(spectral_class)}-{seed}-{serial:06}",
        survey="simulated",
        exposure_id=f"{name}-{seed}-{exposure}",
        fiber=fiber + 1,
        observed_at=FIRST_EXPOSURE + timedelta(hours=exposure),
        ra=(150 + 37 * exposure + rng.uniform(-1, 1)) % 360,
        dec=(20 + 11 * exposure) % 60 + rng.uniform(-1, 1),
        spectral_class=spectral_class,
        redshift_warning=0,
    )
