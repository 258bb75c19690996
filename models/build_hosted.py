"""Build the search for supernovae in galaxies: python models/build_hosted.py DATA

DATA is a folder of public spectra, laid out as docs/development.md describes. It takes about three minutes.
"""

import sys
from pathlib import Path

import numpy as np
from build_archetypes import read_surveys
from build_library import FAULTY, rows, without_host_lines
from scipy.ndimage import gaussian_filter1d
from sklearn.cluster import KMeans
from sklearn.neural_network import MLPClassifier
from typing_lessons import read_transients

from broker import Spectrum, planting, read_spectra
from broker.detect.misfit.split import Splitter
from broker.detect.phenomena.definitions import PROVIDED
from broker.detect.phenomena.hosts import Bins, Hosts
from broker.detect.phenomena.library import Example, shipped_library
from broker.detect.transients.hosted import SHIPPED, TYPES, Bank, Filters
from broker.detect.transients.network import Network
from broker.planting.light import log_uniform
from broker.spectra.grid import Grid
from broker.spectra.lines import GALAXY_LINES, LIGHT_KM_S
from broker.spectra.preprocess import Preprocessing, preprocess
from broker.spectra.simulate import simulate

STEP = 0.002  # of the bank's wavelengths, in log10
WAVELENGTH = 10 ** np.arange(np.log10(2400), np.log10(10_000), STEP)
COMPARED = (WAVELENGTH > 3900) & (WAVELENGTH < 7300)
NEEDED = (4000, 7000)  # Å that a supernova's spectrum must span
NOISIEST = 0.15  # of a supernova's light, in a pixel that is kept
NEIGHBOURS = 15  # similar spectra, whose slopes continue one past its ends
FAMILIES = {"Ia": (8, 88), "Ibc": (8, 104), "II": (8, 96), "SLSN": (2, 16)}  # how many, and their lights in all
STRENGTHS = (0.03, 1.5)  # of the host's light
ORDINARY, OTHER = len(TYPES), len(TYPES) + 1
PLANTED = np.array([0.15, 0.11, 0.13, 0.01, 0.35, 0.25])  # each class's share of the examples
EXPECTED = np.array([0.0072, 0.006, 0.0064, 0.0004, 0.96, 0.02])  # and of a survey's galaxies, for the probabilities
WIDE, SMALL, BLUE = Grid(first=1400, last=9800), Grid(first=4400, last=7000), Grid(first=3000, last=5600)
# The grid, the galaxies, and the share of them that go through random instruments.
POPULATIONS = (
    *[(Grid(), "real", 0)] * 10,
    *[(Grid(), "real", 1)] * 3,
    (Grid(), "simulated", 0),
    (WIDE, "real", 0),
    (WIDE, "real", 1),
    (WIDE, "simulated", 0),
    (SMALL, "real", 0),
    (BLUE, "real", 0),
)
EXAMPLES = 10_000  # in each population
HOLDS_A_SUPERNOVA = "spec-2744-54272-0561.fits.gz"  # a type Ia, by this search and by its plot (model-labelled)


def supernovae(data):
    """Those that may be learnt from, at rest and a little smoothed."""
    transients, barred = list(read_transients(data)), set(Path(__file__).with_name("held_out.txt").read_text().split())
    barred |= {row["object"] for row, *_ in transients if row["part"] != "learn"}
    for row, *pixels in transients:
        if row["type"] in TYPES and row["source"] != "TDECat" and row["object"] not in barred:
            observed, flux = cleaned(*pixels)
            if len(observed):
                rest = observed / (1 + float(row["z"]))
                yield Example(row["object"], row["type"], float(row["phase"] or "nan"), rest, flux)
    for row in rows(data, "supernovae"):
        if row["path"].stem not in FAULTY and (name := row["object"].removeprefix("sn")) not in barred:
            kind = "II" if name == "1996cb" else {"Ib": "Ibc", "Ic": "Ibc"}.get(row["type"], row["type"])
            yield Example(name, kind, float(row["days_from_peak"] or "nan"), *np.loadtxt(row["path"]).T[:2])


def cleaned(wavelength, flux, ivar):
    """Without oxygen's A band, the two ends, and stretches that are mostly noise."""
    seen, step = (ivar > 0) & (abs(wavelength - 7640) > 55), wavelength[1] - wavelength[0]
    flux = np.interp(wavelength, wavelength[seen], flux[seen])
    smooth = gaussian_filter1d(flux, 6 / step)
    noise = gaussian_filter1d(abs(flux - smooth), 60 / step) / np.quantile(smooth, 0.9)
    kept = seen & (noise < NOISIEST) & (wavelength > max(wavelength[0] + 40, 3450)) & (wavelength < wavelength[-1] - 40)
    return wavelength[kept], smooth[kept].clip(0)


def coarse(wavelength, flux, ends=np.nan):
    """The mean about each of the bank's wavelengths."""
    fine = WAVELENGTH[:, None] * 10 ** (STEP * np.linspace(-0.45, 0.45, 10))
    return np.interp(fine, wavelength, flux, ends, ends).mean(axis=1)


def features_of(lights):
    """Unit vectors, with most of the continuum taken out, as a host's fit takes it."""
    features = (lights - 0.8 * gaussian_filter1d(lights, 15, mode="nearest"))[:, COMPARED]
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def completed(examples):
    """The spectra of one type, each continued past its ends with the slopes of those most like it."""
    examples = [each for each in examples if each.wavelength[0] < NEEDED[0] and each.wavelength[-1] > NEEDED[1]]
    lights = np.array([coarse(each.wavelength, each.flux / np.quantile(each.flux, 0.9)) for each in examples])
    logs, seen = np.log(lights.clip(0.03)), np.isfinite(lights)
    bridged = [np.interp(WAVELENGTH, WAVELENGTH[own], light[own]) for light, own in zip(lights, seen, strict=True)]
    features = features_of(np.array(bridged))
    nearness = (1.0 + (-features @ features.T).argsort().argsort() / NEIGHBOURS) ** -3
    slopes = np.diff(logs, prepend=np.nan).clip(-0.3, 0.3)
    usual = np.cumsum(nearness @ np.nan_to_num(slopes) / (nearness @ np.isfinite(slopes) + 1e-3), axis=1)
    for each, log, guide, own in zip(examples, logs, usual, seen, strict=True):
        offsets = gaussian_filter1d((log - guide)[own], 3)
        whole = np.exp(guide + np.interp(WAVELENGTH, WAVELENGTH[own], offsets)).clip(0, 3) * np.quantile(each.flux, 0.9)
        blue, red = each.wavelength[0] > WAVELENGTH, each.wavelength[-1] < WAVELENGTH
        yield each._replace(
            wavelength=np.concatenate([WAVELENGTH[blue], each.wavelength, WAVELENGTH[red]]),
            flux=np.concatenate([whole[blue], each.flux, whole[red]]),
        )


def weights_of(examples):
    """An object counts as the root of its number of spectra."""
    _, source, counts = np.unique([each.source for each in examples], return_inverse=True, return_counts=True)
    return counts[source] ** -0.5 / (counts**0.5).sum()


def averages(examples, families, count):
    """Of similar spectra of one type: the family, light, share and phase of each, and the objects that dominate it."""
    # A type II has hydrogen of its own.
    fluxes = [each.flux if each.type == "II" else without_host_lines(each.wavelength, each.flux) for each in examples]
    lights = np.array([coarse(each.wavelength, flux, None) for each, flux in zip(examples, fluxes, strict=True)])
    lights /= np.quantile(lights[:, COMPARED], 0.9, axis=1, keepdims=True)
    sources, phases = np.array([each.source for each in examples]), np.array([each.phase for each in examples])
    # A noisy spectrum counts for less, or it would be a cluster of its own.
    roughness = np.diff(features := features_of(lights), 2).std(axis=1)
    weights = weights_of(examples) * np.minimum(np.median(roughness) / roughness, 1) ** 2
    clusters = KMeans(count, n_init=2, random_state=0).fit(features, sample_weight=weights)
    sizes = np.bincount(clusters.labels_, weights)
    family = KMeans(families, n_init=5, random_state=0).fit_predict(clusters.cluster_centers_, sample_weight=sizes)
    for cluster in family.argsort(kind="stable"):
        own = clusters.labels_ == cluster
        say, dated = weights[own] / sizes[cluster], phases[own][np.isfinite(phases[own])]
        dominant = {source for source in sources[own] if say[sources[own] == source].sum() > 0.25}
        share = sizes[cluster] / sizes[family == family[cluster]].sum()
        yield family[cluster], say @ lights[own], share, np.median(dated) if len(dated) > 1 else np.nan, dominant


def gaussian(centre, km_s):
    return np.exp(-0.5 * np.minimum((np.log(WAVELENGTH / centre) * LIGHT_KM_S / km_s) ** 2, 100))


def mimics():
    """Families of lights that are no supernovae."""
    library = shipped_library()

    def moved(example, stretch):
        return coarse(example.wavelength * stretch, example.flux, None)

    balmer = ((6564.6, 1), (4862.7, 0.35), (4341.7, 0.15))
    for widths in ((1000, 1700), (2800, 4500)):
        yield [
            sum(h * gaussian(at * shift, km_s) for at, h in balmer)
            for km_s in widths
            for shift in np.linspace(0.99, 1.01, 5)
        ]
    for sign in (1, -1):
        yield [sign * (WAVELENGTH / 5500) ** power for power in (-4, -2.5, -1)]
        yield [sign * (WAVELENGTH / 5500) ** power for power in (0, 2)]
        yield [sign * (edge < WAVELENGTH) for edge in np.geomspace(3800, 7600, 16)]
        for km_s, count in ((2500, 64), (7000, 24)):
            yield [sign * gaussian(centre, km_s) for centre in np.geomspace(3300, 8600, count)]
    stars = [each for each in library["stars"] if each.type in ("A0", "K5", "M", "WD", "carbon")]
    yield [moved(each, 1 / (1 + z)) for each in stars for z in (0.01, 0.03, 0.06, 0.1, 0.15)]
    yield [moved(library["quasars"][0], stretch) for stretch in np.geomspace(1, 4, 40)]


def bank_of(by_type):
    """With the objects that dominate each supernova."""
    found = [(kind, *each) for kind, name in enumerate(TYPES) for each in averages(by_type[kind], *FAMILIES[name])]
    types, families, lights, shares, phases, dominant = zip(*found, strict=True)
    others = list(mimics())
    starts = np.unique(np.array(types) * 100 + families, return_index=True)[1]
    starts = np.append(starts, np.cumsum([len(lights), *map(len, others[:-1])]))
    lights = np.vstack([lights, *others]).astype(np.float16)
    return Bank(WAVELENGTH, lights, starts, np.array(types), np.float32(shares), np.float32(phases)), dominant


def real_spectra(data, folder, *groups):
    chosen = [row for row in rows(data, folder) if row["group"] in groups and row["path"].name != HOLDS_A_SUPERNOVA]
    return [each for row in chosen for each in read_spectra(row["path"])]


def other_surveys(data):
    """The galaxies of DESI and of the SDSS's main sample."""
    for each in read_surveys(data):
        if each.family == "galaxy" and each.redshift < 0.6:
            yield Spectrum.from_arrays(each.wavelength, each.flux, ivar=each.ivar, redshift=each.redshift)


class Planter:
    """Makes an example of any class out of an ordinary galaxy."""

    def __init__(self, by_type, intruders, rng):
        self.by_type, self.weights, self.intruders, self.rng = by_type, list(map(weights_of, by_type)), intruders, rng

    def __call__(self, host, label):
        if label == ORDINARY:
            return host
        return self.other(host) if label == OTHER else self.supernova(host, label)

    def supernova(self, host, kind):
        """With another velocity and more or less dust."""
        rng = self.rng
        example = self.by_type[kind][rng.choice(len(self.weights[kind]), p=self.weights[kind])]
        flux = example.flux * np.exp(rng.normal(0, 0.4) * 5500 / example.wavelength)
        example = example._replace(wavelength=example.wavelength * (1 + rng.normal(0, 600 / LIGHT_KM_S)), flux=flux)
        return planting.with_example(host, example, log_uniform(STRENGTHS, rng))

    def other(self, host):
        rng, strength, named = (
            self.rng,
            log_uniform((0.08, 1.5), self.rng),
            {each.name: each for each in PROVIDED[::-1]},
        )
        lines = [each for each in PROVIDED if each.lines]

        def intruder():
            other = self.intruders[rng.integers(len(self.intruders))]
            good = other.ivar > 0
            light = Example("", "", np.nan, other.wavelength[good], gaussian_filter1d(other.flux[good], 3))
            return planting.with_example(host, light, strength, 0)

        def times(response):
            return host.model_copy(update={"flux": host.flux * response, "ivar": host.ivar / response**2})

        def step():
            return times(np.where(host.wavelength > rng.uniform(4500, 8000), np.exp(rng.normal(0, 0.25)), 1))

        def waves():
            phase = np.log(host.wavelength) * log_uniform((5, 60), rng) + rng.uniform(0, 2 * np.pi)
            return times(np.exp(log_uniform((0.02, 0.2), rng) * np.sin(phase)))

        def colour():
            return planting.with_example(
                host, Example("", "", np.nan, WAVELENGTH, (WAVELENGTH / 5500) ** rng.uniform(-4, 3)), strength
            )

        ways = (
            *[intruder] * 3,
            *[lambda: planting.plant(host, named["broad_lines"], strength, rng)] * 2,
            lambda: planting.plant(colour(), named["broad_lines"], strength * rng.uniform(0.3, 3), rng),
            lambda: planting.plant(host, lines[rng.integers(len(lines))], 3 * strength, rng),
            lambda: planting.unexplained_line(host, 3 * strength, rng, (80, 1500)),
            lambda: planting.blue_flare(host, strength, rng),
            *[lambda: planting.bump(host, strength, rng)] * 2,
            *[lambda: planting.trough(host, min(strength, 0.9), rng)] * 2,
            *[lambda: planting.wrong_redshift(host, rng, (500, 60_000))] * 2,
            lambda: self.intruders[rng.integers(len(self.intruders))].model_copy(update={"redshift": host.redshift}),
            colour,
            step,
            waves,
        )
        return ways[rng.integers(len(ways))]()


def observed(spectrum, through_instrument, rng):
    """Less deeply, and now and then without the red end that a higher redshift would take."""
    if rng.random() < 0.15:
        seen = spectrum.wavelength / (1 + spectrum.redshift) < 9200 / rng.uniform(1.1, 1.5)
        spectrum = spectrum.model_copy(update={"ivar": spectrum.ivar * seen}) if seen.mean() > 0.5 else spectrum
    if rng.random() < 0.7:
        spectrum = planting.noisier(spectrum, max(rng.lognormal(np.log(10), 0.7), 2), rng)
    return planting.through_instrument(spectrum, rng) if through_instrument else spectrum


def population(grid, galaxies, foreign, planter, count, rng):
    """A host model of some of the galaxies, and examples made of the others: the class, object and bins of each."""
    settings, order = Preprocessing(grid=grid, min_coverage=0.25), rng.permutation(len(galaxies))
    learnt, others = np.split(order, [int(rng.uniform(0.2, 0.7) * len(order))])
    as_they_are = not foreign and rng.random() < 0.6
    spectra = [galaxies[n] if as_they_are else observed(galaxies[n], foreign, rng) for n in learnt]
    batch, _ = preprocess(spectra, settings)
    template = np.ones(grid.size, np.float32)
    for _ in range(2):
        pixels = np.flatnonzero(batch.scale_to(template).mask.any(axis=0))
        mean = np.nanmean(batch.flux[:, pixels].clip(-5, 50), axis=0)
        template = np.interp(np.arange(grid.size), pixels, mean / np.median(mean)).clip(0.01).astype(np.float32)
    bins = Bins.on(grid, GALAXY_LINES, Splitter.on(grid, GALAXY_LINES, template).guide)
    batch.scale_to(template)
    hosts = Hosts.learn(*np.stack([bins.measure(*row) for row in zip(batch.flux, batch.ivar, strict=True)], axis=1))
    examples = []
    for label in rng.choice(len(PLANTED), count, p=PLANTED):
        spectrum = observed(planter(galaxies[rng.choice(others)], label), foreign or rng.random() < 0.05, rng)
        if len(batch := preprocess([spectrum], settings)[0].scale_to(template)):
            examples.append((label, spectrum.metadata.get("planted"), bins.measure(batch.flux[0], batch.ivar[0])))
    return grid, bins, hosts, examples


def described(bank, dominant, grid, bins, hosts, examples):
    """Each example's class and features. The lights that its own supernova dominates are hidden from it."""
    filters, hidden = Filters(bank, bins, grid), {}
    for row, sources in enumerate(dominant):
        for source in sources:
            hidden.setdefault(source, []).append(row)
    for label, source, measured in examples:
        z, sharpness = filters.test(fit := hosts.fit(measured))
        z[hidden.get(source, [])] = 0
        yield label, filters.features(fit, z, sharpness)


def network_of(labels, features, layers=(128, 64), epochs=24, alpha=0.12):
    centre, spread = features.mean(axis=0), features.std(axis=0)
    classifier, scaled = (
        MLPClassifier(layers, alpha=alpha, random_state=np.random.RandomState(0)),
        (features - centre) / spread,
    )
    for size in np.geomspace(128, 8192, epochs).astype(int):  # Ever larger batches let it settle.
        classifier.set_params(batch_size=size, alpha=alpha * size / 256)
        classifier.partial_fit(scaled, labels, classes=np.arange(len(PLANTED)))
    weights, biases = classifier.coefs_, classifier.intercepts_
    biases[0], weights[0] = biases[0] - centre / spread @ weights[0], weights[0] / spread[:, None]
    biases[-1] += np.log(EXPECTED / PLANTED)
    return Network(weights, biases)


def taught(by_type, galaxies, intruders, rng):
    """Each population with its examples."""
    sources = {
        "real": galaxies,
        "simulated": [each for z in np.linspace(0.01, 0.5, 20) for each in simulate(60, int(1000 * z), redshift=z)],
    }
    planter = Planter(by_type, intruders, rng)
    return [population(grid, sources[source], foreign, planter, EXAMPLES, rng) for grid, source, foreign in POPULATIONS]


def main(data):
    found = list(supernovae(data))
    by_type = [list(completed([each for each in found if each.type == kind])) for kind in TYPES]
    galaxies = [*real_spectra(data, "sdss", "galaxy", "distant_galaxy"), *other_surveys(data)]
    intruders = real_spectra(data, "sdss", "star", "quasar", "seyfert1") + real_spectra(data, "quasars", "quasar")[::3]
    intruders += real_spectra(data, "stars", "star")[::6] + real_spectra(data, "stars", "white_dwarf", "carbon_star")
    bank, dominant = bank_of(by_type)
    populations = taught(by_type, galaxies, intruders, np.random.default_rng(0))
    labels, features = zip(*(row for each in populations for row in described(bank, dominant, *each)), strict=True)
    network = network_of(np.array(labels), np.array(features))
    np.savez_compressed(SHIPPED, **bank._asdict(), **network.arrays("network"))
    print(f"Wrote {SHIPPED}: {SHIPPED.stat().st_size:,} bytes, from {len(labels):,} examples.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
