"""Real objects that were seen more than once, and things to do to one of their epochs."""

import csv
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from broker import read_spectra
from broker.detect.changes.alerts import changed_alert
from broker.detect.changes.compact import compact
from broker.detect.changes.history import Judge
from broker.detect.changes.shapes import shapes_of
from broker.detect.phenomena.library import shipped_library
from broker.records.epoch import Epoch
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.simulate import simulate
from tests.parts import shared

MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)
ORDINARY = ("galaxy", "distant_galaxy", "star", "repeat_star", "quasar", "repeat_quasar")


def rows_of(folder):
    with shared(f"data/{folder}/catalog.csv").open() as file:
        return list(csv.DictReader(file))


@cache
def repeats(group):
    """The spectra of each object of a catalogue's group, oldest first."""
    objects = defaultdict(list)
    for folder in ("epochs", "sdss"):
        for row in rows_of(folder):
            if row["group"] == group:
                objects[folder, row["object"]].append(row)
    sets = ([_read(folder, row) for row in rows] for (folder, _), rows in objects.items() if len(rows) > 1)
    return [sorted(spectra, key=lambda spectrum: spectrum.observed_at) for spectra in sets]


def _read(folder, row):
    (spectrum,) = read_spectra(shared(f"data/{folder}/{row['file']}"))
    if row.get("survey") != "DESI":
        return spectrum
    numbers = {"redshift": float(row["z"]), "ra": float(row["ra"]), "dec": float(row["dec"])}
    date = MJD_ZERO + timedelta(days=float(row["mjd"]))
    return edited(spectrum, survey="DESI", spectral_class="QSO", observed_at=date, **numbers)


def pairs(*groups):
    return [pair for group in groups for spectra in repeats(group) for pair in pairwise(spectra)]


def epoch(spectrum, **options):
    return Epoch.decode(compact(spectrum, **options))


def alert_of(earlier, later, judge=None):
    judgement = (judge or Judge(0.01)).judge(epoch(later), [epoch(earlier)])
    return changed_alert(judgement, [judgement.earlier, judgement.later], "v") if judgement.changed else None


def share(alerts, **fields):
    return np.mean([bool(alert) and fields.items() <= dict(alert).items() for alert in alerts])


def edited(spectrum, **fields):
    return spectrum.model_copy(update=fields)


def level(spectrum):
    return np.median(spectrum.flux[spectrum.ivar > 0])


def noise(spectrum):
    return np.median(spectrum.ivar[spectrum.ivar > 0]) ** -0.5


def times(spectrum, factor):
    return edited(spectrum, flux=spectrum.flux * factor, ivar=spectrum.ivar / factor**2)


def with_lines(spectrum, heights, km_s):
    """`heights` gives the peak at each rest wavelength."""
    rest = spectrum.wavelength / (1 + spectrum.redshift)
    light = sum(peak * np.exp(-0.5 * ((rest / at - 1) * LIGHT_KM_S / km_s) ** 2) for at, peak in heights.items())
    return edited(spectrum, flux=spectrum.flux + light)


def with_broad_lines(spectrum, share=0.5):
    return with_lines(spectrum, {6564.6: share * level(spectrum), 4862.7: share * level(spectrum) / 3}, 2000)


def with_noise(spectrum, snr, rng):
    factor, good = max(level(spectrum) / snr / noise(spectrum), 1), spectrum.ivar > 0
    extra = rng.normal(size=len(good)) * np.sqrt((factor**2 - 1) / np.where(good, spectrum.ivar, np.inf))
    return edited(spectrum, flux=spectrum.flux + extra, ivar=spectrum.ivar / factor**2)


def visits(count, seed=0):
    """For each of so many simulated galaxies, a function from a day to a spectrum of it on that day."""

    def visitor(number, galaxy):
        def visit(day, *, broad=False, **fields):
            seen = with_noise(with_broad_lines(galaxy) if broad else galaxy, 20, np.random.default_rng([number, day]))
            names = {"spectrum_id": f"{galaxy.spectrum_id}-day{day}", "exposure_id": f"day{day}"}
            return edited(seen, **names | {"observed_at": MJD_ZERO + timedelta(days=60_000 + day)} | fields)

        return visit

    return [visitor(*each) for each in enumerate(simulate(count, seed=seed, snr=1000))]


def as_desi(spectrum, tilt):
    """On DESI's pixels, and multiplied by 1 − tilt at 3800 Å and by 1 + tilt at 9200 Å."""
    new, old = np.arange(3600, 9824, 0.8), spectrum.wavelength
    good = np.interp(new, old, spectrum.ivar > 0, 0, 0) > 0.99
    ivar = good * np.interp(new, old, spectrum.ivar * 0.8 / np.gradient(old))
    moved = edited(spectrum, wavelength=new, flux=np.interp(new, old, spectrum.flux), ivar=ivar, survey="DESI")
    return times(moved, 1 + tilt * (new - 6500) / 2700)


@cache
def supernovae():
    """Each catalogue row of a supernova that covers the optical, with its rest wavelengths and flux."""
    rows = (row for row in rows_of("supernovae") if int(row["first_wavelength"]) <= 3900)
    wide = (row for row in rows if int(row["last_wavelength"]) >= 7300 and row["type"] != "SLSN")
    return [(row, *np.loadtxt(shared(f"data/supernovae/{row['file']}")).T[:2]) for row in wide]


def with_supernova(spectrum, wavelength, flux, share):
    light = np.interp(spectrum.wavelength / (1 + spectrum.redshift), wavelength, flux)
    return edited(spectrum, flux=spectrum.flux + share * level(spectrum) * light / np.quantile(light, 0.9))


def planted_supernovae(count, share, snr):
    """The alert, if any, for each supernova planted in a real repeated galaxy. The library lacks that supernova."""
    rng, hosts, alerts = np.random.default_rng(0), pairs("galaxy"), []
    for _ in range(count):
        row, wavelength, flux = supernovae()[rng.integers(len(supernovae()))]
        earlier, later = (with_noise(each, snr, rng) for each in hosts[rng.integers(len(hosts))])
        alerts.append(alert_of(earlier, with_supernova(later, wavelength, flux, share), _judge_without(row["object"])))
    return alerts


@cache
def _judge_without(supernova):
    examples = shipped_library()["supernovae"]
    return Judge(0.01, shapes=shapes_of((), {"supernovae": [each for each in examples if each.source != supernova]}))


def cosmic_ray(spectrum, rng):
    flux, start = spectrum.flux.copy(), rng.integers(100, len(spectrum.flux) - 100)
    flux[start : start + rng.integers(1, 4)] += rng.uniform(15, 80) * noise(spectrum)
    return edited(spectrum, flux=flux)


def sky_residual(spectrum, rng):
    at = rng.choice([5578.9, 6302.0, 6365.5, 7752.7, 8346.8]) / (1 + spectrum.redshift)
    return with_lines(spectrum, {at: rng.choice([-1, 1]) * rng.uniform(15, 60) * noise(spectrum)}, 70)


def arm_step(spectrum, rng):
    factor = np.where(spectrum.wavelength > rng.uniform(5850, 6150), rng.uniform(1.2, 1.6) ** rng.choice([-1, 1]), 1)
    return edited(spectrum, flux=spectrum.flux * factor)


def dropout(spectrum, rng):
    inside = abs(spectrum.wavelength - rng.uniform(4200, 8000)) < rng.uniform(10, 100)
    return edited(spectrum, flux=np.where(inside, rng.normal(0, noise(spectrum), len(inside)), spectrum.flux))


def smaller_fibre(spectrum, rng):
    """Less light, and weaker emission lines."""
    continuum, rest = median_filter(spectrum.flux, 101), spectrum.wavelength / (1 + spectrum.redshift)
    near = abs(rest[:, None] - np.array([3728.5, 4862.7, 4960.3, 5008.2, 6564.6, 6585.3, 6725])).min(axis=1) < 15
    flux = spectrum.flux - rng.uniform(0.1, 0.3) * near * np.maximum(spectrum.flux - continuum, 0)
    return times(edited(spectrum, flux=flux), rng.uniform(0.35, 0.7))


def lower_resolution(spectrum, rng):
    flux = gaussian_filter1d(np.asarray(spectrum.flux, float), rng.uniform(1, 3))
    return edited(spectrum, flux=flux, wavelength=spectrum.wavelength * (1 + rng.uniform(-150, 150) / LIGHT_KM_S))


def coarse(spectrum, power, rng, *, pixels=3, even=False, declared=False):
    """Through a spectrograph of this resolving power, with so many pixels to an element and noise of its own.

    If `even`, elements and pixels have one width in Å, and the power is that at 6000 Å.
    """
    good, axis = spectrum.ivar > 0, (lambda at: at / 6000) if even else np.log
    old = axis(spectrum.wavelength)[good]
    fine, new = np.arange(old[0], old[-1], 1e-4), np.arange(old[0] + rng.random() / power, old[-1], 1 / power / pixels)
    flux = np.interp(new, fine, gaussian_filter1d(np.interp(fine, old, spectrum.flux[good]), 1e4 / power / 2.355))
    sigma = np.interp(new, old, spectrum.ivar[good] ** -0.5) * (power * pixels / 4343) ** 0.5
    pixels = {"wavelength": 6000 * new if even else np.exp(new), "flux": rng.normal(flux, sigma), "ivar": sigma**-2}
    return edited(spectrum, **pixels, resolution=power if declared else None)


@cache
def _transmission():
    """The sky's, from a reported pair of which one kept its bands."""
    clear, kept = (next(iter(read_spectra(shared(f"data/reports/0.2.0/epochs/telluric-{n}.txt")))) for n in (1, 2))
    ratio = gaussian_filter1d(kept.flux / np.interp(kept.wavelength, clear.wavelength, clear.flux), 3)
    ratio /= median_filter(ratio, 901, mode="mirror")
    return kept.wavelength, np.where(kept.wavelength > 6800, ratio.clip(0.05, 1), 1)


def kept_bands(spectrum, rng):
    return times(spectrum, np.interp(spectrum.wavelength, *_transmission()) ** rng.uniform(0.5, 1.5))


def bridged_gap(spectrum, rng):
    gap = abs(spectrum.wavelength / (1 + spectrum.redshift) - rng.choice([3950, 5175, 6570])) < rng.uniform(15, 60)
    return edited(spectrum, flux=np.interp(spectrum.wavelength, spectrum.wavelength[~gap], spectrum.flux[~gap]))


HARMLESS = (cosmic_ray, sky_residual, arm_step, dropout, smaller_fibre, lower_resolution, kept_bands, bridged_gap)
