"""Observe a spectrum again, less deeply or through another spectrograph."""

import numpy as np
from numpy.random import Generator
from scipy.fft import dct, idct, next_fast_len

from broker.planting.light import FWHM, log_uniform, signal_to_noise
from broker.spectra.native import native_pixels
from broker.spectra.noise import estimate_ivar
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats

RESOLVING_POWERS = (80, 2500)
# The centre and σ in Å of oxygen's B and A bands and of water's, and their depths beside the A band's.
_BANDS = np.array([(6885, 16, 0.35), (7615, 14, 1), (7645, 18, 0.6), (7230, 50, 0.15), (8210, 55, 0.2)]).T


def noisier(spectrum: Spectrum, snr: float, rng: Generator) -> Spectrum:
    """With noise added to bring a pixel's median S/N down to `snr`. A spectrum that is no deeper gets none."""
    factor = max(signal_to_noise(spectrum) / snr, 1)
    sigma = np.sqrt((factor**2 - 1) / np.where(spectrum.ivar > 0, spectrum.ivar, np.inf))
    flux = spectrum.flux + sigma * rng.standard_normal(len(sigma))
    return spectrum.model_copy(update={"flux": flux, "ivar": spectrum.ivar / factor**2})


def through_instrument(
    spectrum: Spectrum, rng: Generator, *, resolving_power: float | None = None, snr: float | None = None
) -> Spectrum:
    """As an unknown spectrograph would deliver it: blurred, on other pixels, poorly calibrated and with some faults.

    It gets no sharper than it was, and no deeper. `snr` is the most S/N of a new pixel. The copy has no survey, half
    of the copies have their errors estimated from the flux, and half declare their resolution.
    """
    power = resolving_power or log_uniform(RESOLVING_POWERS, rng)
    wavelength, flux, ivar = _blurred(spectrum, power, rng)
    along = np.linspace(-1, 1, len(flux))
    waves = rng.exponential(0.015) * np.sin(rng.uniform(3, 20) * along + rng.uniform(0, 2 * np.pi))
    response = np.exp(rng.normal(0, 0.15) * along + rng.normal(0, 0.07) * along**2 + waves)
    if rng.random() < 0.3:
        centres, widths, depths = _BANDS
        seen = np.hypot(widths, centres / power / FWHM)
        bands = np.exp(-0.5 * np.minimum(((wavelength[:, None] - centres) / seen) ** 2, 100)) @ (depths * widths / seen)
        response *= np.exp(-rng.uniform(0.2, 1) * bands)
    declared = min(power, spectrum.resolution or power) if rng.random() < 0.5 else None
    pixels = {"wavelength": wavelength, "flux": flux * response, "ivar": ivar / response**2}
    copy = spectrum.model_copy(update=pixels | {"survey": None, "resolution": declared, "noise_estimated": False})
    copy = noisier(copy, snr, rng) if snr else copy
    flux, good = copy.flux, np.flatnonzero(ivar)
    if rng.random() < 0.2:  # cosmic rays
        hits = rng.choice(good, rng.integers(1, 6))
        flux[hits] += rng.uniform(5, 50, len(hits)) * copy.ivar[hits] ** -0.5
    if rng.random() < 0.15:  # as some archives clip the highest and lowest pixels
        flux = flux.clip(*np.quantile(flux[good], (0.005, 0.995)))
    if rng.random() < 0.5:
        return copy.model_copy(update={"flux": flux})
    estimated = estimate_ivar(wavelength, np.where(ivar > 0, flux, np.nan)) * (ivar > 0)
    return copy.model_copy(update={"flux": flux, "ivar": estimated, "noise_estimated": True}).allowing_for_smoothing()


def _blurred(spectrum: Spectrum, power: float, rng: Generator) -> tuple[Floats, Floats, Floats]:
    """On new pixels between new ends. The noise is still independent between pixels, and as large per Å as before."""
    wavelength, flux, ivar = (each.astype(float) for each in native_pixels(spectrum))
    good = ivar > 0
    first, last = wavelength[good][[0, -1]]
    first, last = first * (last / first) ** rng.uniform(0, 0.12), last * (first / last) ** rng.uniform(0, 0.2)
    count = next_fast_len(max(round(rng.uniform(2, 4) * power * np.log(last / first)), 16))
    edges = (np.linspace if rng.random() < 0.5 else np.geomspace)(first, last, count + 1)
    widths, old_widths = np.diff(edges), np.gradient(wavelength)

    def averaged(values: Floats) -> Floats:
        sums = np.interp(edges, wavelength + old_widths / 2, np.cumsum(values * old_widths))
        return np.asarray(np.diff(sums) / widths)

    def bridged(values: Floats) -> Floats:
        return np.asarray(np.interp(wavelength, wavelength[good], values[good]))

    variance = averaged(bridged(old_widths / np.where(good, ivar, 1))) / widths
    # These widths are in new pixels. An element of a spectrum that declares no resolution is two of its pixels.
    middle, step = (first + last) / 2, widths[count // 2]
    old_pixel = np.interp(middle, wavelength, old_widths) / step
    old_element = middle / spectrum.resolution / step if spectrum.resolution else 2 * old_pixel
    blur = np.sqrt(max(((middle / power / step) ** 2 - old_element**2) / FWHM**2, old_pixel**2 / 12))
    frequency = np.arange(count) / (2 * count)
    passed = np.exp(-2 * (np.pi * blur * frequency) ** 2)
    noise_lost = np.sqrt(1 - (passed * np.sinc(frequency * old_pixel * (old_pixel > 1))) ** 2)
    light = idct(dct(averaged(bridged(flux)), norm="ortho") * passed, norm="ortho")
    noise = np.sqrt(variance) * idct(rng.standard_normal(count) * noise_lost, norm="ortho")
    return (
        edges[:-1] + widths / 2,
        light + noise,
        (averaged(good * 1.0) > 0.5) / np.where(variance > 0, variance, np.inf),
    )
