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
from broker.detect.archetypes.finder import readings
from broker.detect.archetypes.library import FAMILIES, SHIPPED, library, shipped
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.noise import estimate_ivar

GROUPS = {"distant_galaxy": "galaxy", "seyfert1": "quasar", "GALAXY": "galaxy", "QSO": "quasar"}
DESI_TYPES = {"WD": "white_dwarf", "Carbon": "carbon_star", "CV": "cataclysmic_variable"}
EXAMPLES = 40_000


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
            if not row["file"].startswith("odd/"):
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
    """Nearby galaxies by the strength of Hα, with the ultraviolet of distant ones, and two with stronger [O II]."""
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
    doublet = line(3727.1, 110) + 1.3 * line(3729.9, 110)
    distant = [flux + height * value(flux, 3600, 3700) * doublet for flux, height in ((found[-4], 3), (found[-2], 8))]
    scouts = np.linspace(0, len(found) - 1, 5).round()
    return [("", flux, n in scouts) for n, flux in enumerate(found)] + [("", distant[0], True), ("", distant[1], False)]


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


def subject(pools, arrays, quasar_models, rng):
    """A real object, a modelled one where real ones are few, or something that is no ordinary object."""
    draw, snr = rng.random(), np.exp(rng.uniform(0.5, 4))
    if draw < 0.56:
        shares = {"galaxy": 30, "far": 12, "quasar": 22, "seyfert1": 4, "star": 20, "odd": 7, "sky": 3}
        pool = pools[rng.choice(list(shares), p=np.array(list(shares.values())) / sum(shares.values()))]
        each = pool[rng.integers(len(pool))]
        stretch = 1 + rng.exponential(0.1) if each.group in ("galaxy", "seyfert1") and rng.random() < 0.5 else 1
        stretch = (
            (1 + rng.normal(0, 7e-4)) / (1 + each.redshift) if FAMILIES.get(each.family, "-")[0] == "STAR" else stretch
        )
        return each._replace(wavelength=each.wavelength * stretch, redshift=(1 + each.redshift) * stretch - 1)
    if draw < 0.62:
        redshift = rng.uniform(0.05, 5)
        flux = behind_forest(quasar_models[rng.integers(len(quasar_models))], redshift)
        forest = np.where(REST < 1210, rng.lognormal(-0.1, 0.1 * redshift, len(REST)), 1)
        return modelled("quasar", flux * forest, redshift, snr / 3, rng)
    if draw < 0.78:
        n = rng.choice(len(FAMILIES), p=[0.45, 0, 0.38, 0.11, 0.03, 0.03])
        one, other = arrays["flux"][rng.choice(np.flatnonzero(arrays["family"] == n), 2)].astype(float)
        redshift = rng.normal(0, 7e-4) if n else rng.uniform(0.1, 1.6)
        flux = one + rng.uniform(0, 0.3) * other
        return modelled(list(FAMILIES)[n], flux, redshift, snr / (1 + 10 * redshift**2), rng)
    if draw < 0.92:
        return modelled("", explosion(rng), rng.exponential(0.05), snr * 2, rng)
    flux = black_body(REST, np.exp(rng.uniform(8, 10))) if rng.random() < 0.5 else (REST / 5000) ** rng.uniform(-2, 2)
    lone = rng.exponential(3) * line(rng.uniform(3900, 9000), np.exp(rng.uniform(4.3, 8))) * (rng.random() < 0.5)
    return modelled("", flux * (1 + lone), 0, snr if rng.random() < 0.8 else 0.01, rng)


def observed(each, rng):
    """The same through another instrument, perhaps with a foreign light: pixels, resolving power and calibration."""
    good = each.ivar > 0
    wavelength, ivar, flux = (
        each.wavelength,
        each.ivar,
        np.interp(each.wavelength, each.wavelength[good], each.flux[good]),
    )
    noise, power = np.median(ivar[good]) ** -0.5, rng.uniform(1200, 3000)
    level = max(np.median(flux), noise)
    if each.family == "galaxy" and rng.random() < 0.15:
        light = np.interp(wavelength / (1 + each.redshift), REST, explosion(rng))
        flux = flux + rng.uniform(0.1, 0.6) * np.median(flux) * light / np.quantile(light, 0.9)
    if rng.random() < 0.1:
        flux = flux + rng.exponential(level) * line(rng.uniform(4000, 8500), np.exp(rng.uniform(4.5, 7.5)), wavelength)
    if rng.random() < 0.3:
        flux = flux * (1 - rng.random() * (0.6 * line(7630, 900, wavelength) + 0.25 * line(6885, 700, wavelength)))
    if rng.random() < 0.55:
        power, pixel = np.exp(rng.uniform(np.log(70), np.log(1200))), np.median(np.diff(np.log(wavelength)))
        grid = np.arange(wavelength[good][0], wavelength[good][-1], 6000 / power / rng.choice([2, 3, 3, 5]))
        flux = np.interp(grid, wavelength, gaussian_filter1d(flux, 1 / power / 2.355 / pixel))
        wavelength, ivar, noise = grid, None, level / np.exp(rng.uniform(2.3, 4.4))
        flux, power = (
            flux + rng.normal(0, noise, len(grid)),
            power * rng.choice([1, 1.5, 2, 5], p=[0.3, 0.4, 0.25, 0.05]),
        )
    elif rng.random() < 0.5:
        factor = max(level / noise / rng.uniform(1.5, 15), 1)
        flux, ivar = (
            flux + rng.normal(size=len(flux)) * np.sqrt((factor**2 - 1) / np.where(good, ivar, 1e9)),
            ivar / factor**2,
        )
    if rng.random() < 0.2:
        hit = rng.integers(len(flux), size=rng.integers(1, 8))
        flux[hit] += level * rng.exponential(3, len(hit)) * rng.choice([1, 1, -0.3], len(hit))
    place, calibrated = np.log(wavelength / 6000), rng.random() < 0.85
    response = np.exp(rng.normal(0, rng.choice([0.1, 0.6])) * place)
    if rng.random() < 0.3:
        response *= 1 + rng.exponential(0.04) * np.sin(rng.uniform(8, 60) * place + rng.uniform(0, 7))
    if not calibrated:
        response *= np.exp(-rng.uniform(0, 12) * (place - rng.normal(0, 0.15)) ** 2)
    flux = flux * response
    ivar = estimate_ivar(wavelength, flux) if ivar is None or rng.random() < 0.3 else ivar / response**2
    if rng.random() < 0.3:
        ivar = ivar * (wavelength > rng.uniform(3500, 5000)) * (wavelength < rng.uniform(6500, 9500))
    return wavelength, flux, ivar, power, calibrated


def is_right(candidate, each):
    tolerance = 0.01 if each.family == "quasar" else 0.003
    family = list(FAMILIES)[shipped()["family"][candidate.archetype]]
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
        *spectrum, calibrated = observed(each, rng)
        declared = rng.choice([each.redshift, rng.normal(0, 0.001), rng.exponential(0.5)], p=[0.7, 0.1, 0.2])
        for redshift in (None, declared)[: 1 + (rng.random() < 0.5)]:
            candidates, found = readings(*spectrum, redshift, calibrated)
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
