"""Build the finder's archetypes, and learn how far to believe a match: python models/build_archetypes.py DATA

DATA is a folder of public spectra, laid out as docs/development.md describes.
A quarter of the SDSS and DESI objects are held out of everything, so that the finder can be measured on them.
"""

import csv
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from scipy.ndimage import gaussian_filter1d
from sklearn.cluster import KMeans
from sklearn.neural_network import MLPClassifier

from broker.detect.archetypes.bands import REST, STEP
from broker.detect.archetypes.finder import Finder
from broker.detect.archetypes.library import FAMILIES, SHIPPED, library, shipped
from broker.planting.instrument import noisier, through_instrument
from broker.spectra.classes import noun
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.native import native_pixels
from broker.spectra.noise import estimate_ivar
from broker.spectra.resolution import resolving_power
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Rejection

GROUPS = {"distant_galaxy": "galaxy", "seyfert1": "quasar", "GALAXY": "galaxy", "QSO": "quasar"}
DESI_TYPES = {"WD": "white_dwarf", "Carbon": "carbon_star", "CV": "cataclysmic_variable"}
SHARES = {"galaxy": 0.3, "far": 0.11, "quasar": 0.22, "seyfert1": 0.04, "star": 0.25, "odd": 0.05, "sky": 0.03}
EXAMPLES = 50_000


class Known(NamedTuple):
    family: str
    group: str
    redshift: float
    wavelength: np.ndarray
    flux: np.ndarray
    ivar: np.ndarray
    held_out: bool = False


def rows(folder):
    with (folder / "catalog.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def is_held_out(name):
    return zlib.crc32(name.encode()) % 4 == 0


def read_sdss(data):
    for folder in ("sdss", "quasars", "stars", "stars/more_odd"):
        for row in rows(data / folder):
            if not row["file"].startswith("odd/") and row.get("subclass") not in ("WD", "Carbon"):
                with fits.open(data / folder / row["file"]) as hdus:
                    loglam, flux, ivar = (hdus[1].data[name].astype(float) for name in ("loglam", "flux", "ivar"))
                    redshift = float(row.get("z") or hdus[2].data["Z"][0])
                group, held_out = row.get("group") or row["kind"], "object" in row and is_held_out(row["object"])
                kind = row["subclass"][:1] if group == "star" else group
                yield Known(GROUPS.get(group, group), kind, redshift, 10**loglam, flux, ivar, held_out)


def read_surveys(data, surveys=("DESI", "SDSS")):
    pixels, start = dict(np.load(data / "surveys" / "pixels.npz")), 0
    for row in rows(data / "surveys"):
        own = slice(start, start := start + int(row["pixels"]))
        if row["survey"] in surveys:
            wavelength, flux = np.cumsum(pixels["steps"][own]) / 100, np.nan_to_num(pixels["flux"][own].astype(float))
            family, group = GROUPS.get(row["spectral_class"], "star"), f"{row['survey']} {row['group']}"
            ivar = estimate_ivar(wavelength, flux)
            yield Known(family, group, float(row["z"]), wavelength, flux, ivar, is_held_out(row["name"]))


def on_grid(wavelength, values, **ends):
    """The mean over each pixel of the archetypes' grid."""
    fine = REST[:, None] * 10 ** (STEP * np.linspace(-0.4, 0.4, 5))
    return np.interp(fine, wavelength, values, **ends).mean(axis=1)


def at_rest(members):
    """Fluxes and weights on the grid. No spectrum counts for more than one with an S/N of 20."""
    fluxes, weights = [], []
    for each in members:
        rest, good = each.wavelength / (1 + each.redshift), each.ivar > 0
        level = max(np.median(each.flux[good]), 0.2 * np.median(each.ivar[good]) ** -0.5)
        fluxes.append(on_grid(rest[good], each.flux[good] / level))
        weights.append(on_grid(rest, np.minimum(each.ivar * level**2, 400), left=0, right=0))
    return np.array(fluxes), np.array(weights)


def stack(fluxes, weights, fewest=3):
    """The weighted mean, with each spectrum scaled to it in turn. It is NaN where too few spectra reach."""
    scales = np.ones((len(fluxes), 1))
    for _ in range(8):
        mean = (weights * fluxes * scales).sum(axis=0) / ((weights * scales**2).sum(axis=0) + 1e-9)
        scales = ((weights * fluxes) @ mean / (weights @ mean**2))[:, None]
    noise = ((weights * scales**2).sum(axis=0) + 1e-9) ** -0.5
    reached = np.flatnonzero((weights > 0).sum(axis=0) >= min(fewest, len(fluxes)))
    mean, noise = (np.interp(np.arange(len(REST)), reached, each[reached]) for each in (mean, noise))
    for sigma in (1, 3):  # A noisy stretch is smoothed.
        noisy = gaussian_filter1d(noise, 30) > 0.03 * sigma * gaussian_filter1d(mean, 30)
        mean = np.where(noisy, gaussian_filter1d(mean, sigma), mean)
    return np.where((REST[reached[0] + 20] < REST) & (REST[reached[-1] - 20] > REST), mean, np.nan)


def continued(flux, other=None):
    """A stack whose ends go on as another archetype does, or else level."""
    other, known = np.ones(len(REST)) if other is None else other, np.flatnonzero(np.isfinite(flux))
    blue, red = (np.median(flux[end]) / np.median(other[end]) for end in (known[:40], known[-40:]))
    return np.where(np.isfinite(flux), flux, other * np.where(REST[known[0]] > REST, blue, red))


def clusters(fluxes, count, first, last, colour=0.3):
    """Masks of the spectra that are alike between two wavelengths, in their features more than in their colour."""
    part = gaussian_filter1d(fluxes[:, (first < REST) & (last > REST)], 1)
    continuum = np.maximum(gaussian_filter1d(part, 80), 0.03)
    traits = np.hstack(
        [np.arcsinh((part / continuum - 1) / 0.3), colour * np.log(continuum / continuum.mean(1)[:, None])]
    )
    labels = KMeans(count, n_init=2, random_state=0).fit_predict(traits)
    return [labels == label for label in range(count)]


def stacks(members, count, first, last, fewest=1):
    fluxes, weights = at_rest(members)
    return [stack(fluxes[m], weights[m]) for m in clusters(fluxes, count, first, last) if m.sum() >= fewest]


def value(flux, first, last):
    return np.mean(flux[(first < REST) & (last > REST)])


def line(centre, km_s, wavelength=REST):
    return np.exp(-0.5 * (np.log(wavelength / centre) * LIGHT_KM_S / km_s) ** 2)


def galaxies(known):
    """Nearby galaxies by the strength of Hα, with the ultraviolet of distant ones, and then distant ones."""
    old, young = (
        continued(np.where(REST > 2300, stack(*at_rest([each for each in known if each.group in groups])), np.nan))
        for groups in (("DESI lrg", "distant_galaxy"), ("DESI elg",))
    )
    near = [each for each in known if each.group == "galaxy" and np.median(each.flux * each.ivar**0.5) > 12]
    found = []
    for flux in stacks(near, 18, 3850, 6900, fewest=6):
        age = np.clip((value(continued(flux), 4000, 4100) / value(continued(flux), 3850, 3950) - 1.1) / 0.6, 0, 1)
        found.append(continued(flux, age * old / value(old, 3500, 3700) + (1 - age) * young / value(young, 3500, 3700)))
    found.sort(key=lambda flux: value(flux, 6555, 6575) / value(flux, 6400, 6500))
    scouts = np.linspace(0, len(found) - 1, 5).round()
    distant = [emitter(young, *each) for each in ((8, 0.3, 90), (8, 1.5, 90), (3, 0.5, 110))]
    return [("", flux, n in scouts) for n, flux in enumerate(found)] + [("", f, n < 2) for n, f in enumerate(distant)]


def emitter(starlight, height, excitation, km_s):
    """A distant star-forming galaxy. `height` is [O II] over the continuum, and `excitation` [O III] over [O II]."""
    ratios = {3727.1: 0.45, 3729.9: 0.55, 4102.9: 0.06, 4341.7: 0.12, 4862.7: 0.28, 6564.6: 0.75, 6585.3: 0.15}
    ratios |= {3869.9: 0.08 * excitation, 4960.3: excitation / 3, 5008.2: excitation, 6718.3: 0.13, 6732.7: 0.1}
    gas = sum(ratio * line(centre, km_s) for centre, ratio in ratios.items())
    return gaussian_filter1d(starlight, 10) * (1 + height * gas)


def desi_quasars(data):
    table = fits.getdata(data / "archetypes" / "rrarchetype-qso.fits")
    wavelength = 10 ** (2.6534 + 1e-4 * np.arange(table["ARCHETYPE"].shape[1]))
    fluxes = np.array([on_grid(wavelength[wavelength > 920], flux[wavelength > 920]) for flux in table["ARCHETYPE"]])
    sound = fluxes[:, (REST > 1000) & (REST < 7000)].min(axis=1) > 0
    return (fluxes / np.median(fluxes[:, REST > 1250], axis=1)[:, None])[sound], (table["SUBTYPE"] == "BAL")[sound]


def behind_forest(flux, redshift):
    """DESI's quasars have the Lyα forest of z = 2.5 or so. It is thicker further away."""
    depth = max(0.0018 * ((1 + redshift) ** 3.7 - 3.5**3.7), 0)
    return flux * np.exp(-depth * np.interp(REST, (880, 912, 1020, 1030, 1205, 1216), (4, 1.2, 1.1, 0.8, 1, 0)))


def quasars(known, data):
    fluxes, troughs = desi_quasars(data)
    mean = fluxes[~troughs].mean(axis=0)
    seen = [each for each in known if each.group == "quasar" and 0.3 < each.redshift < 3.5]
    composite = continued(stack(*at_rest(seen), fewest=12), mean)
    nuclei = [continued(flux, mean) for flux in stacks([k for k in known if k.group == "seyfert1"], 3, 3900, 6900)]
    bright = [each for each in seen if 1.7 < each.redshift < 2.8 and np.median(each.flux * each.ivar**0.5) > 3]
    others = [continued(flux, composite) for flux in stacks(bright, 7, 1380, 2400, fewest=3)]
    others += [fluxes[members].mean(axis=0) for members in clusters(fluxes, 5, 1150, 7000)]
    scouts = [composite, behind_forest(composite, 4.2), np.mean(nuclei, axis=0)]
    others += [*nuclei, behind_forest(composite, 3.4), behind_forest(mean, 4.8)]
    return [("", flux, True) for flux in [*scouts, fluxes[troughs].mean(axis=0)]] + [("", f, False) for f in others]


def stars(known, data):
    """By family: DESI's archetypes, the means of the SDSS's stars, and white dwarfs that are bare black bodies."""
    table = fits.getdata(data / "archetypes" / "rrarchetype-star.fits")
    found = {family: [] for family in list(FAMILIES)[2:]}
    for flux, name in zip(table["ARCHETYPE"], table["SUBTYPE"], strict=True):
        odd = next((kind for word, kind in DESI_TYPES.items() if word in name), None)
        found[odd or "star"].append((odd or name[0], on_grid(3000 + 0.5 * np.arange(len(flux)), flux)))
    counts = {"A": 3, "F": 3, "G": 2, "K": 3, "M": 1, "white_dwarf": 7, "carbon_star": 2, "cataclysmic_variable": 1}
    for kind, count in counts.items():
        members = [each for each in known if each.group == kind]
        found[members[0].family] += [(kind, continued(flux)) for flux in stacks(members, count, 3900, 7000)]
    found["white_dwarf"] += [("white_dwarf", black_body(REST, kelvin)) for kelvin in (8000, 12_000)]
    for family, members in found.items():
        scouts = {kind: n for n, (kind, _) in enumerate(members) if kind in (family, "A", "K", "M")}.values()
        scouts = (
            [1] if family == "white_dwarf" else scouts
        )  # Of white dwarfs, only those with hydrogen give a velocity.
        yield [(kind, np.interp(REST.clip(3200), REST, flux), n in scouts) for n, (kind, flux) in enumerate(members)]


def black_body(wavelength, kelvin):
    return (wavelength / 5000) ** -5 / np.expm1(1.439e8 / wavelength / kelvin)


def archetypes(known, data):
    families = [galaxies(known), quasars(known, data), *stars(known, data)]
    family, kind, flux, scout = zip(
        *((n, *each) for n, members in enumerate(families) for each in members), strict=True
    )
    flux = np.array([each.clip(0) / np.mean(each[REST > 3600]) for each in flux], np.float16)
    return {"family": np.array(family), "type": np.array(kind), "flux": flux, "scout": np.array(scout)}


def modelled(family, flux, redshift, snr, rng):
    """A noiseless spectrum at rest, as a survey would see it."""
    wavelength = 10 ** np.arange(np.log10(3600), np.log10(9900), 1.5e-4)
    flux = np.interp(wavelength / (1 + redshift), REST, flux)
    flux, sigma = flux / np.mean(flux), (1 + ((wavelength - 6200) / 3000) ** 4) / snr
    return Known(family, "", redshift, wavelength, flux + sigma * rng.normal(size=len(flux)), sigma**-2)


def explosion(rng):
    """A black body with the broad troughs and peaks of fast gas: at a supernova's usual lines, and anywhere."""
    flux, speed = black_body(REST, np.exp(rng.uniform(8.4, 9.7))), np.exp(rng.uniform(7.8, 9.6))
    usual = rng.permutation([3945, 4341, 4550, 4862, 5018, 5169, 5640, 5890, 6355, 6564, 6564, 7774, 8580])
    strength = np.exp(rng.uniform(-2.5, 0))
    for centre in (*usual[: rng.integers(4, 14)], *rng.uniform(3000, 9000, rng.integers(8))):
        trough, peak = line(centre * (1 - speed / LIGHT_KM_S), 0.35 * speed), line(centre, 0.45 * speed)
        flux = flux * np.exp(strength * (rng.exponential(0.4) * peak - rng.exponential(0.6) * trough))
    if rng.random() < 0.35:  # Hydrogen glows as the gas thins, or as it strikes what the star had shed.
        width = np.exp(rng.uniform(6.5, 8.7))
        flux = flux * (
            1 + rng.exponential(1.5) * (line(6564, width) + 0.25 * line(4862, width) + 0.1 * line(4341, width))
        )
    return flux


def real(pools, rng):
    """One of the known objects, perhaps moved, since the known stars all recede and the galaxies are near."""
    pool = pools[rng.choice(list(SHARES), p=list(SHARES.values()))]
    each, stretch = pool[rng.integers(len(pool))], 1
    if each.family in list(FAMILIES)[2:]:
        stretch = (1 + rng.normal(0, 7e-4)) / (1 + each.redshift)
    elif each.group in ("galaxy", "seyfert1") and rng.random() < 0.5:
        stretch = 1 + rng.exponential(0.1)
    return each._replace(wavelength=each.wavelength * stretch, redshift=(1 + each.redshift) * stretch - 1)


def subject(pools, arrays, quasar_models, rng):
    """A real object, a modelled one where real ones are few, or something that is no ordinary object."""
    draw, snr = rng.random(), np.exp(rng.uniform(0.5, 4))
    if draw < 0.5:
        return real(pools, rng)
    if draw < 0.56:
        redshift = rng.uniform(0.05, 5)
        flux = behind_forest(quasar_models[rng.integers(len(quasar_models))], redshift * rng.uniform(0.7, 1.1))
        forest = np.where(REST < 1210, rng.lognormal(-0.1, 0.1 * redshift, len(REST)), 1)
        return modelled("quasar", flux * forest, redshift, snr / 3, rng)
    if draw < 0.595:
        flux = emitter((REST / 3700) ** rng.uniform(-1.5, 0), *rng.lognormal((2.3, -0.4, 4.6), (0.6, 0.7, 0.15)))
        return modelled("galaxy", flux, rng.uniform(0.5, 1.6), rng.lognormal(-0.5, 0.6), rng)
    if draw < 0.7:
        n = rng.choice(len(FAMILIES), p=[0.45, 0, 0.43, 0.08, 0.02, 0.02])
        one, other = arrays["flux"][rng.choice(np.flatnonzero(arrays["family"] == n), 2)].astype(float)
        redshift = rng.normal(0, 7e-4) if n else rng.uniform(0.1, 1.6)
        flux = one + rng.uniform(0, 0.3) * other
        return modelled(list(FAMILIES)[n], flux, redshift, snr / (1 + 10 * redshift**2), rng)
    if draw < 0.84:
        return modelled("", explosion(rng), rng.exponential(0.05), snr * 2, rng)
    flux = black_body(REST, np.exp(rng.uniform(8, 10))) if rng.random() < 0.5 else (REST / 5000) ** rng.uniform(-2, 2)
    lone = rng.exponential(4) * line(rng.uniform(3900, 9000), 80 * 40 ** rng.random() ** 2) * (rng.random() < 0.6)
    if rng.random() < 0.45:  # There is no continuum to be seen.
        return modelled("", 1 + 150 * lone, 0, 0.02, rng)
    return modelled("", flux * (1 + lone), 0, snr, rng)


def observed(each, rng):
    """The same through another instrument, perhaps with a foreign light, and whether it is said to be calibrated."""
    wavelength, good = each.wavelength, each.ivar > 0
    flux = np.interp(wavelength, wavelength[good], each.flux[good])
    level, place = np.median(abs(flux)), np.log(wavelength / 6000)
    if each.family == "galaxy" and rng.random() < 0.15:
        light = np.interp(wavelength / (1 + each.redshift), REST, explosion(rng))
        flux += rng.uniform(0.1, 0.6) * np.median(flux) * light / np.quantile(light, 0.9)
    if rng.random() < 0.1:
        flux += rng.exponential(level) * line(rng.uniform(4000, 8500), np.exp(rng.uniform(4.5, 7.5)), wavelength)
    waves = rng.exponential(0.05) * np.sin(rng.uniform(8, 60) * place + rng.uniform(0, 7)) * (rng.random() < 0.2)
    in_counts = rng.random() < 0.17
    response = np.exp(waves - in_counts * rng.uniform(0, 12) * (place - rng.normal(0, 0.15)) ** 2)
    flux, ivar, draw = flux * response, each.ivar / response**2 * rng.lognormal(0, 0.2), rng.random()
    if draw < 0.2:  # It is smoothed, noise and all, and its pixels suggest more detail than it has.
        flux = gaussian_filter1d(flux, np.exp(rng.uniform(0, 3)))
        flux += level / rng.uniform(10, 80) * rng.normal(size=len(flux)) * (draw < 0.13)
        ivar = estimate_ivar(wavelength, flux)
    if rng.random() < 0.15:
        ivar = ivar * (wavelength > rng.uniform(3500, 5000)) * (wavelength < rng.uniform(6500, 9500))
    spectrum = Spectrum(spectrum_id="example", wavelength=wavelength, flux=flux, ivar=ivar, redshift=0)
    if draw > 0.45:
        power, snr = np.exp(rng.uniform(np.log([70, 5]), np.log([2000, 100])))
        spectrum = through_instrument(spectrum, rng, resolving_power=power, snr=snr)
    elif draw > 0.33:
        spectrum = noisier(spectrum, rng.uniform(1.5, 12), rng)
    return spectrum, not in_counts or rng.random() < 0.15


def is_right(candidate, each):
    tolerance = 0.01 if each.family == "quasar" else 0.003
    family = candidate.type if candidate.type in FAMILIES else noun(candidate.spectral_class)
    return family == each.family and abs(candidate.redshift - each.redshift) < tolerance * (1 + each.redshift)


def examples(known, data, count):
    """The evidence for each candidate of many spectra, and whether it was right."""
    names = {"distant_galaxy": "far", "DESI lrg": "far", "DESI bgs": "far", "seyfert1": "seyfert1"}
    pools, rng, quasar_models = {}, np.random.default_rng(0), desi_quasars(data)[0]
    for each in known:
        pool = names.get(each.group, "odd" if each.family in DESI_TYPES.values() else each.family)
        if each.group != "DESI elg":  # Their lines were clipped away, so nothing tells their redshifts.
            pools.setdefault(pool, []).append(each)
    evidence, right = [], []
    for _ in range(count):
        each = subject(pools, shipped(), quasar_models, rng)
        try:
            spectrum, calibrated = observed(each, rng)
            pixels = native_pixels(spectrum)
        except Rejection:  # Nothing was left of it.
            continue
        declared = rng.choice([each.redshift, rng.normal(0, 0.001), rng.exponential(0.5)], p=[0.7, 0.1, 0.2])
        finder = Finder(*pixels, resolving_power(spectrum), calibrated)
        for redshift in (None, declared)[: 1 + (rng.random() < 0.5)]:
            candidates, found = finder.readings(redshift)
            evidence.extend(found.astype(np.float32))
            right.extend(is_right(candidate, each) for candidate in candidates)
    return np.array(evidence), np.array(right)


def ranking(evidence, right):
    network = MLPClassifier((64, 32), alpha=0.02, batch_size=512, warm_start=True, random_state=0)
    for rate in (3e-3, 1e-3, 2e-4):
        network.set_params(learning_rate_init=rate, max_iter=8).fit(evidence, right)
    layers = {"weights": network.coefs_, "biases": network.intercepts_}
    return {f"{name}{n}": array for name, arrays in layers.items() for n, array in enumerate(arrays)}


def save(arrays):
    np.savez_compressed(SHIPPED, **arrays)
    shipped.cache_clear()
    library.cache_clear()


def main(data):
    known = [each for each in (*read_sdss(data), *read_surveys(data)) if not each.held_out]
    save(arrays := archetypes(known, data))
    save(arrays | ranking(*examples(known, data, EXAMPLES)))
    print(f"Wrote {SHIPPED}: {SHIPPED.stat().st_size:,} bytes, {len(arrays['flux'])} archetypes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
