"""Real spectra, read once, and what is planted in them. The models of tests/model/conftest.py learn the `seen` ones."""

import csv
from functools import cache
from zlib import crc32

import numpy as np

from broker import Spectrum, planting, read_spectra
from broker.detect.phenomena.definitions import PROVIDED
from tests.parts import shared
from tests.rig import changes
from tests.rig.changes import level, line, noise, plus, rest, times
from tests.rig.night import yardstick_module

FOLDERS = {"quasar": "quasars", "star": "stars", "white_dwarf": "stars", "carbon_star": "stars"}
NOTHING_DECLARED = {"redshift": None, "spectral_class": None, "survey": None}


def _rows(folder):
    with shared(f"data/{folder}/catalog.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@cache
def _read(folder, file):
    (spectrum,) = read_spectra(shared("data") / folder / file)
    return spectrum


def sdss(group, count=None, keep=lambda row: True):
    """The spectra of a catalogue's group, or so many from all along it."""
    folder = FOLDERS.get(group, "sdss")
    rows = [row for row in _rows(folder) if row["group"] == group and keep(row)]
    return [_read(folder, row["file"]) for row in spread(rows, count or len(rows))]


def spread(items, count):
    return [items[n] for n in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def is_seen(row):
    return crc32(row["object"].encode()) % 5 < 3


def seen(group, count=None):
    return sdss(group, count, is_seen)


def unseen(group, count=None):
    """Of other objects than the seen ones, and not chosen by any model's opinion."""
    return sdss(group, count, lambda row: not is_seen(row))


def odd_stars(kind):
    more = [_read("stars/more_odd", row["file"]) for row in _rows("stars/more_odd") if row["kind"] == kind]
    return sdss(kind) + more


@cache
def surveyed(survey, *groups):
    """Ordinary spectra of a survey, which come with no errors."""
    fields = {"spectrum_id": "name", "survey": "survey", "spectral_class": "spectral_class", "redshift": "z"}
    return [
        Spectrum.from_arrays(each.wavelength, each.flux, **{name: each.row[key] for name, key in fields.items()})
        for each in yardstick_module("surveys").read_surveys()
        if each.row["survey"] == survey and (not groups or each.row["group"] in groups)
    ]


@cache
def _transients():
    return [each for each in yardstick_module("transients").read_transients() if each.row["part"] == "test"]


def transients(kind, count):
    """Of objects that nothing has learnt from, each with its host's redshift and nothing else."""
    return [
        Spectrum.from_arrays(each.wavelength, each.flux, spectrum_id=each.row["id"], redshift=float(each.row["z"]))
        for each in spread([each for each in _transients() if each.row["type"] == kind], count)
    ]


def share(assessments, word):
    """That have a verdict, or a name."""
    return np.mean([word in (each.verdict, each.looks_like) for each in assessments])


def alerts(assessments):
    return [each for each in assessments if each.verdict == "novel"]


def lines(s, heights, stretch=1, km_s=110):
    return sum(height * line(rest(s), at * stretch, km_s) for at, height in heights.items())


def with_supernova(s, rng, strength=0.3, keep=lambda example: True):
    """One that was never learnt."""
    examples = [each for each in planting.held_out_supernovae() if keep(each)]
    return planting.with_example(s, examples[rng.integers(len(examples))], strength)


def with_broad_lines(s, _=None):
    return plus(s, 0.4 * level(s) * lines(s, {6564.6: 1, 4862.7: 0.3}, km_s=2200))


def with_coronal_lines(s, _=None, height=0.3):
    return plus(s, max(8 * noise(s), height * level(s)) * lines(s, {5304.3: 0.6, 6088.7: 0.5, 6376.3: 1, 7894: 0.7}))


def with_lone_line(s, _=None):
    return plus(s, max(15 * noise(s), 0.5 * level(s)) * line(rest(s), 5450, 120))


def with_outflow(s, _=None):
    return times(s, 1 - 0.4 * lines(s, {5891.6: 1, 5897.6: 0.8}, 1 - 700 / 299_792, 130))


def with_second_galaxy(s, rng, redshift=None):
    stretch = (1 + (redshift or s.redshift + rng.uniform(0.07, 0.3))) / (1 + s.redshift)
    return plus(s, 10 * noise(s) * lines(s, {3728.5: 1, 4862.7: 0.4, 4960.3: 0.3, 5008.2: 0.9, 6564.6: 1.5}, stretch))


def with_double_peaks(s, rng):
    phenomenon = next(each for each in PROVIDED if each.name == "double_peaks")
    return planting.plant(s, phenomenon, max(0.5, 12 * noise(s) / level(s)), rng)


def blended(s, other, strength):
    """With another real spectrum in the same fibre, noise and all."""
    good, scale = other.ivar > 0, strength * level(s) / level(other)
    flux, variance = (
        np.interp(s.wavelength, other.wavelength[good], x) for x in (other.flux[good], 1 / other.ivar[good])
    )
    return s.model_copy(update={"flux": s.flux + scale * flux, "ivar": s.ivar / (1 + s.ivar * scale**2 * variance)})


def with_star(s, rng):
    return blended(s, (stars := unseen("star", 40))[rng.integers(len(stars))], rng.uniform(0.2, 0.6))


def with_quasar(s, rng):
    return blended(s, (quasars := unseen("quasar", 40))[rng.integers(len(quasars))], rng.uniform(0.3, 1))


ODDITIES = (
    *(with_supernova, with_broad_lines, with_coronal_lines, with_outflow, with_second_galaxy, with_double_peaks),
    *(with_star, with_quasar, changes.wrong_redshift, changes.wide_emission, changes.bump_or_trough),
    *(changes.lone_absorption, changes.blue_flare, changes.helium_emission, changes.galaxy_behind, with_lone_line),
)


def coarse_on_fine_pixels(s, rng):
    """At a resolving power of 100, which it does not declare."""
    transients = yardstick_module("transients")
    sample = transients.Sample(np.log10(s.wavelength), s.flux, s.ivar, 0 * s.ivar, s.redshift)
    flux = np.interp(s.wavelength, *transients.blurred(sample, 100, rng))
    return Spectrum.from_arrays(s.wavelength, flux + rng.normal(0, level(s) / 30, len(flux)), redshift=s.redshift)


def made_odd(hosts, seed=0):
    """Each with an oddity, of every kind in turn."""
    rng = np.random.default_rng(seed)
    return [ODDITIES[n % len(ODDITIES)](host, rng) for n, host in enumerate(hosts)]


def is_a_starburst(row):
    return row["subclass"] == "STARBURST"


def with_rim(s):
    """With a strong line of which all but one wing is masked."""
    return plus(s, 30 * noise(s) * line(rest(s), 5398, 200)).model_copy(
        update={"ivar": s.ivar * (abs(rest(s) - 5390) > 9)}
    )
