"""Ordinary objects as unknown instruments would deliver them, for the forgiving populations to learn from."""

import numpy as np
from astropy.io import fits
from scipy.ndimage import gaussian_filter1d

from broker import Spectrum
from broker.planting import noisier, through_instrument
from broker.planting.light import log_uniform
from broker.spectra.noise import estimate_ivar

RESOLVING_POWERS = {"sharp": (500, 2500), "coarse": (70, 600)}
AS_IT_IS = 0.15  # of the sharp copies, so that the surveys' own faults are seen too
SHARES_NOISE = {
    "sharp": 0.0,
    "coarse": 0.25,
}  # of the copies. Among fine pixels, the estimate of the noise allows for it.
OBSERVED = np.geomspace(3600, 9800, 4350)
ODD_STARS = ("WD", "CV", "Carbon", "Ldwarf", "M5III", "M7III", "e(")  # The last have emission lines.


def copies(spectra, count, tier, rng):
    """Each keeps its object's name, so that the copies of one object stay in one fold."""
    for n, spectrum in enumerate(np.resize(rng.permutation(len(spectra)), count)):
        copy = spectrum = spectra[spectrum]
        if tier == "sharp" and spectrum.noise_estimated:  # It has been through another instrument already.
            copy = miscalibrated(spectrum, rng)
        elif tier == "coarse" or rng.random() > AS_IT_IS or spectrum.survey is None:
            copy = through_instrument(
                miscalibrated(spectrum, rng),
                rng,
                resolving_power=log_uniform(RESOLVING_POWERS[tier], rng),
                snr=log_uniform((8, 100), rng),
            )
            copy = resampled(copy, rng) if rng.random() < SHARES_NOISE[tier] else copy
        names = {
            "spectrum_id": f"{tier}-{n}-{spectrum.spectrum_id}",
            "object_id": spectrum.object_id or spectrum.spectrum_id,
        }
        yield copy.model_copy(update=names | {"survey": tier, "redshift_warning": 0})


def miscalibrated(spectrum, rng):
    """Many archives' fluxes are only roughly calibrated: they bend, ripple and fall away at the blue end."""
    along = np.interp(spectrum.wavelength, (3700, 9200), (-1, 1))
    bends = np.polynomial.legendre.legval(along, rng.normal(0, [0, 0.25, 0.15, 0.08, 0.05, 0.04, 0.03]))
    blue = rng.normal(-0.1, 0.25) * np.exp(-(along + 1) / rng.uniform(0.05, 0.2))
    fringes = np.sin(rng.uniform(15, 100) * (along + rng.normal(0, 0.15) * along**2) + rng.uniform(0, 7))
    response = np.exp(rng.choice([0.1, 0.5, 1]) * (bends + blue + rng.exponential(0.015) * fringes))
    ivar = spectrum.ivar / response**2 * rng.choice([1, rng.uniform(1, 1.8)])  # Errors are often too small.
    return spectrum.model_copy(update={"flux": spectrum.flux * response, "ivar": ivar})


def resampled(spectrum, rng):
    """As when a pipeline has interpolated it and kept no errors: neighbours share their noise, which hides it."""
    good = spectrum.ivar > 0
    flux = gaussian_filter1d(spectrum.flux[good], rng.uniform(0.6, 1.4))
    flux += rng.uniform(0.05, 0.4) * rng.standard_normal(len(flux)) * np.median(spectrum.ivar[good]) ** -0.5
    pixels = {
        "wavelength": spectrum.wavelength[good],
        "flux": flux,
        "ivar": estimate_ivar(spectrum.wavelength[good], flux),
    }
    return spectrum.model_copy(update=pixels | {"noise_estimated": True})


def without_continuum(galaxy, rng):
    """As a faint emission-line galaxy is, once the sky has been subtracted."""
    faint = noisier(galaxy, rng.uniform(0.4, 1), rng)
    return faint.model_copy(update={"flux": faint.flux - rng.uniform(0.5, 1) * np.median(galaxy.flux)})


def _archetypes(path):
    with fits.open(path) as hdus:
        header, table = hdus[1].header, hdus[1].data
        steps = header["CRVAL1"] + header["CDELT1"] * np.arange(table["ARCHETYPE"].shape[1])
        return 10**steps if header["LOGLAM"] else steps, np.array(table["ARCHETYPE"], float), list(table["SUBTYPE"])


def _observed(flux, rng, **fields):
    sigma = np.quantile(flux, 0.6) / 80
    return Spectrum.from_arrays(OBSERVED, flux + rng.normal(0, sigma, len(flux)), sigma=sigma, **fields)


def model_stars(data, rng):
    wavelength, fluxes, kinds = _archetypes(data / "archetypes/rrarchetype-star.fits")
    return [
        _observed(
            np.interp(OBSERVED / (1 + z), wavelength, flux),
            rng,
            spectrum_id=f"star-{n}",
            redshift=z,
            spectral_class="STAR",
        )
        for n, (flux, kind, z) in enumerate(zip(fluxes, kinds, rng.normal(0, 0.001, len(kinds)), strict=True))
        if not any(odd in kind for odd in ODD_STARS)
    ]


def model_quasars(data, redshifts, rng):
    """Behind a Lyman alpha forest that thickens with redshift."""
    wavelength, fluxes, _ = _archetypes(data / "archetypes/rrarchetype-qso.fits")
    fluxes = fluxes[fluxes[:, (wavelength > 1000) & (wavelength < 9000)].min(axis=1) > 0].clip(0)  # A few go negative.
    for z in redshifts:
        n, rest = rng.integers(len(fluxes)), OBSERVED / (1 + z)
        clouds = np.convolve(rng.exponential(1, len(rest)) ** 2 / 2, np.hanning(7) / 3, "same")
        depth = 0.0023 * (OBSERVED / 1215.7) ** 3.65 * clouds * (rest < 1215.7) + 3 * (rest < 912)
        flux = np.interp(rest, wavelength, fluxes[n]) * np.exp(-depth)
        yield _observed(flux, rng, spectrum_id=f"quasar-{n}", redshift=z, spectral_class="QSO")


def active_nuclei(data, hosts, rng):
    """Nearby quasars, which do not outshine their hosts."""
    for host, nucleus in zip(hosts, model_quasars(data, [each.redshift for each in hosts], rng), strict=True):
        light = np.interp(host.wavelength, nucleus.wavelength, nucleus.flux)
        light *= log_uniform((0.15, 5), rng) * np.median(host.flux) / np.median(light)
        yield host.model_copy(update={"flux": host.flux + light, "spectral_class": "QSO"})
