"""Novelties and faults to plant in real galaxies. None is of a kind, or a shape, that the yardstick plants."""

import numpy as np

from broker import planting
from broker.detect.phenomena.definitions import PROVIDED
from broker.spectra.instruments import SKY_LINES
from broker.spectra.lines import LIGHT_KM_S


def rest(s):
    return s.wavelength / (1 + s.redshift)


def level(s):
    return np.median(s.flux[s.ivar > 0])


def noise(s):
    return np.median(s.ivar[s.ivar > 0]) ** -0.5


def line(wavelength, centre, km_s):
    return np.exp(-0.5 * ((wavelength / centre - 1) * LIGHT_KM_S / km_s) ** 2)


def plus(s, flux):
    return s.model_copy(update={"flux": s.flux + flux})


def times(s, factor):
    return s.model_copy(update={"flux": s.flux * factor})


def sign(rng):
    return rng.choice([-1, 1])


def stretch(s, rng, narrowest, widest):
    start = rng.uniform(4000, 7200)
    return (rest(s) > start) & (rest(s) < start + rng.uniform(narrowest, widest))


def lone_absorption(s, rng):
    return planting.unexplained_line(s, -min(rng.uniform(6, 12) * noise(s) / level(s), 0.9), rng, (100, 400))


def wide_emission(s, rng):
    return planting.unexplained_line(s, rng.uniform(3, 7) * noise(s) / level(s), rng, (300, 1200))


def bump_or_trough(s, rng):
    return planting.unexplained_line(s, sign(rng) * rng.uniform(0.1, 0.3), rng, (2000, 9000))


def blue_flare(s, rng):
    share = rng.uniform(0.1, 0.4)
    flaring = planting.blue_flare(s, 2.5 * share, rng)
    return planting.with_lines(flaring, [4687 * (1 + s.redshift)], [share / 2], 4000, rng)


def coronal_lines(s, rng):
    phenomenon = next(each for each in PROVIDED if each.name == "coronal_lines")
    return planting.plant(s, phenomenon, rng.uniform(5, 12) * noise(s) / level(s), rng)


def helium_emission(s, rng):
    strength = max(rng.uniform(0.3, 1), 8 * noise(s) / level(s))
    return planting.with_lines(s, [4687 * (1 + s.redshift)], [strength], rng.uniform(90, 300), rng)


def galaxy_behind(s, rng):
    good, share = s.ivar > 0, rng.uniform(0.3, 0.7)
    shifted = s.wavelength[good] * rng.uniform(1.03, 1.25)
    flux, variance = (np.interp(s.wavelength, shifted, values) for values in (s.flux[good], 1 / s.ivar[good]))
    return s.model_copy(update={"flux": s.flux + share * flux, "ivar": s.ivar / (1 + s.ivar * share**2 * variance)})


def wrong_redshift(s, rng):
    return planting.wrong_redshift(s, rng, (600, 15_000))


def wide_hit(s, rng):
    hit, start, width = np.zeros_like(s.flux), np.searchsorted(rest(s), rng.uniform(3900, 7500)), rng.integers(2, 5)
    hit[start : start + width] = rng.uniform(10, 80) * noise(s) * rng.uniform(0.4, 1, width)
    return plus(s, hit)


def many_hits(s, rng):
    for _ in range(rng.integers(2, 6)):
        s = wide_hit(s, rng)
    return s


def cold_pixels(s, rng):
    return times(s, np.where(stretch(s, rng, 1.5, 9), rng.uniform(-0.3, 0.5), 1))


def airglow_forest(s, rng):
    lines = [at * (1 + 1e-4 * rng.normal()) for at in SKY_LINES if at > 6800 and rng.random() < 0.6]
    bias = rng.choice([-1, 0, 1])
    heights = bias * rng.uniform(0.2, 1, len(lines)) if bias else rng.normal(size=len(lines))
    residual = sum(h * line(s.wavelength, at, rng.uniform(55, 90)) for at, h in zip(lines, heights, strict=True))
    return plus(s, rng.uniform(4, 20) * noise(s) * residual)


def unlisted_airglow(s, rng):
    residual = sum(rng.normal() * line(s.wavelength, at, 70) for at in rng.uniform(7200, 9000, rng.integers(15, 60)))
    return plus(s, rng.uniform(4, 15) * noise(s) * residual)


def shifted_sky_line(s, rng):
    at = rng.choice([4359.4, 5462.4, 5578.9, 5894, 6302, 6365.5])
    wiggle = line(s.wavelength, at * 1.00015, rng.uniform(60, 110)) - rng.random() * line(
        s.wavelength, at / 1.00015, 70
    )
    return plus(s, sign(rng) * rng.uniform(15, 100) * noise(s) * wiggle)


def telluric_bands(s, rng):
    water = rng.uniform(0, 0.3)
    bands = [
        (7607, 320, 1),
        (7640, 600, 0.7),
        (6873, 220, 0.5),
        (6895, 520, 0.3),
        (7240, 1900, water),
        (8220, 1800, water),
    ]
    return times(s, 1 - sign(rng) * rng.uniform(0.1, 0.5) * sum(d * line(s.wavelength, at, v) for at, v, d in bands))


def gradual_step(s, rng):
    ramp = 0.5 + 0.5 * np.tanh((s.wavelength - rng.uniform(5800, 6200)) / rng.uniform(15, 150))
    return times(s, rng.uniform(1.15, 1.6) ** (sign(rng) * ramp))


def dichroic_dip(s, rng):
    return times(
        s, 1 + sign(rng) * rng.uniform(0.1, 0.4) * line(s.wavelength, rng.uniform(5850, 6100), rng.uniform(750, 3000))
    )


def partial_dropout(s, rng):
    return times(s, np.where(stretch(s, rng, 15, 400), rng.uniform(0.2, 0.75), 1))


def soft_dropout(s, rng):
    beyond, edge = rest(s) - rng.uniform(4000, 7200), rng.uniform(1, 6)
    inside = (np.tanh(beyond / edge) - np.tanh((beyond - rng.uniform(40, 300)) / edge)) / 2
    return times(s, 1 - rng.uniform(0.5, 1) * inside)


def dead_end(s, rng):
    at = rng.uniform(4200, 7500)
    dead = rest(s) > at if at > 5800 else rest(s) < at
    return s.model_copy(update={"flux": np.where(dead, noise(s) * rng.normal(size=len(dead)), s.flux)})


def bias_shelf(s, rng):
    return plus(s, rng.uniform(0.25, 1) * level(s) * stretch(s, rng, 15, 300))


def noise_burst(s, rng):
    return plus(s, rng.uniform(3, 8) * noise(s) * rng.normal(size=len(s.flux)) * stretch(s, rng, 50, 1000))


def errors_too_small(s, rng):
    return s.model_copy(update={"ivar": s.ivar * rng.uniform(2, 9)})


def noise_tripled(s, rng):
    return planting.noisier(s, planting.signal_to_noise(s) / 3, rng)


def red_masked(s, _):
    return s.model_copy(update={"ivar": s.ivar * (rest(s) < 3700 * (8000 / 3700) ** 0.6)})


NOVELTIES = (
    *(lone_absorption, wide_emission, bump_or_trough, blue_flare, coronal_lines, helium_emission, galaxy_behind),
    wrong_redshift,
)
FAULTS = (
    *(wide_hit, many_hits, cold_pixels, airglow_forest, unlisted_airglow, shifted_sky_line, telluric_bands),
    *(gradual_step, dichroic_dip, partial_dropout, soft_dropout, dead_end, bias_shelf, noise_burst, errors_too_small),
)
