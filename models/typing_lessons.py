"""Endless examples for models/build_typing.py: real spectra, moved, mixed and seen through random instruments.

Everything is done to whole batches in the networks' own bins, since they learn from millions of examples.
"""

import csv
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from astropy.io import fits
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from broker import Spectrum, read_spectra
from broker.detect.transients.alone import ELSEWHERE, KINDS, ORDINARY, trial_weights
from broker.detect.transients.outline import BINS, MAX_SHIFT, STEP, WAVELENGTHS, Outline, binned, shift_of
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.native import native_pixels
from broker.spectra.noise import estimate_ivar
from broker.support.arrays import Columns

ORIGIN = 900  # the bin of the rest grid that is the first observed one at no redshift
REST = WAVELENGTHS[0] * 10 ** (STEP * (np.arange(ORIGIN + BINS + 20) - ORIGIN))
BIN = np.arange(BINS, dtype=np.float32)
AIR_TO_VACUUM = 1.00028
TYPE_SHARES = {"Ia": 0.23, "II": 0.24, "Ibc": 0.19, "SLSN": 0.11, "TDE": 0.12, "strange": 0.11}
TELLURIC_BANDS = ((6880, 15, 0.4), (7230, 50, 0.15), (7620, 25, 1), (8200, 60, 0.15), (9420, 120, 0.8))  # Å, σ, depth
NEBULAR_LINES = {3728: 1, 4342: 0.15, 4863: 0.33, 4960: 0.33, 5008: 1, 6565: 1.4, 6585: 0.5, 6725: 0.5}
CHUNK = 128  # spectra that share a resolution
CALIBRATION_SHARE = 0.15


@dataclass(frozen=True)
class Pool(Columns):
    """Spectra on the rest grid. Beyond its ends, each goes on at its last level."""

    flux: np.ndarray
    seen: np.ndarray
    shift: np.ndarray
    object: np.ndarray
    type: np.ndarray
    subtype: np.ndarray
    phase: np.ndarray
    credit: np.ndarray

    @classmethod
    def one(cls, wavelength, flux, ivar, z, name, kind, subtype="", phase=np.nan, credit=""):
        flux, seen = binned(wavelength / (1 + z), flux, ivar, REST)
        first, last = np.flatnonzero(seen)[[0, -1]]
        flux[:first], flux[last + 1 :] = np.median(flux[first : first + 20]), np.median(flux[last - 20 : last])
        fields = flux, seen, round(float(shift_of(max(z, 0)))), name, kind, subtype, phase, credit
        return cls(*(np.array([each]) for each in fields))

    def split(self):
        """The objects to learn from, and those to calibrate on."""
        apart = np.array([is_for_calibration(name) for name in self.object])
        return self[~apart], self[apart]

    def observed(self, picks, shifts):
        """The flux, at a mean of 1, and the mask of these spectra at these redshifts."""
        flux, seen = (
            sliding_window_view(each, BINS, axis=1)[picks, ORIGIN - shifts] for each in (self.flux, self.seen)
        )
        return unit(flux), seen

    def pick(self, rng, count, *kinds):
        return rng.choice(np.flatnonzero(np.isin(self.type, kinds)), count)


def rows(folder):
    with (folder / "catalog.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def read_transients(data):
    """Each row of the catalogue, with its wavelengths, flux and ivar."""
    everything, start = np.load(data / "transients/flux.npz")["flux"].astype(np.float32), 0
    for row in rows(data / "transients"):
        flux = everything[start : (start := start + int(row["pixels"]))]
        wavelength = AIR_TO_VACUUM * (float(row["first"]) + float(row["step"]) * np.arange(len(flux)))
        yield row, wavelength, np.nan_to_num(flux), np.isfinite(flux).astype(np.float32)


def read_supernovae(data):
    """Those that may be learnt from. TDECat's licence rules its spectra out."""
    kept_for_checks = set(Path(__file__).with_name("held_out.txt").read_text().split())
    parts = []
    for row, *pixels in read_transients(data):
        if row["part"] == "learn" and row["source"] != "TDECat" and row["object"] not in kept_for_checks:
            labels = row["object"], row["type"], row["subtype"], float(row["phase"] or "nan")
            parts.append(Pool.one(*pixels, float(row["z"]), *labels, f"{row['source']} {row['reference']}".strip()))
    return Pool.join(parts)


def read_ordinary(data):
    """Each real galaxy, quasar and star, with its object and kind. GAMA and LAMOST stand for unseen surveys."""
    for folder in ("sdss", "quasars", "stars", "stars/more_odd"):
        for row in rows(data / folder):
            spectrum, kind = next(iter(read_spectra(data / folder / row["file"]))), row.get("group", "white_dwarf")
            spectrum = spectrum.model_copy(update={"redshift": 0 if kind == "sky" else float(row.get("z", 0))})
            yield (
                spectrum,
                row.get("object", row["file"]),
                "odd_star" if kind in ("carbon_star", "white_dwarf") else kind,
            )
    pixels, start = dict(np.load(data / "surveys/pixels.npz")), 0
    for row in rows(data / "surveys"):
        own = slice(start, start := start + int(row["pixels"]))
        if row["survey"] in ("DESI", "SDSS"):
            wavelength, flux, z = (
                np.cumsum(pixels["steps"][own]) / 100,
                pixels["flux"][own].astype(float),
                float(row["z"]),
            )
            spectrum = Spectrum(
                spectrum_id=row["name"],
                wavelength=wavelength,
                flux=flux,
                ivar=estimate_ivar(wavelength, flux),
                redshift=z,
            )
            yield (
                spectrum,
                row["name"],
                "quasar" if row["group"] == "qso" else "distant_galaxy" if z > 0.25 else "galaxy",
            )


def ordinary_pool(data, real):
    """The real spectra, and DESI's archetypes."""
    parts = [Pool.one(*native_pixels(spectrum), spectrum.redshift, name, kind) for spectrum, name, kind in real]
    for name, kind in (("qso", "model_quasar"), ("star", "odd_star")):
        table, header = fits.getdata(data / f"archetypes/rrarchetype-{name}.fits", header=True)
        for serial, flux in enumerate(table["ARCHETYPE"].astype(float)):
            axis = header["CRVAL1"] + header["CDELT1"] * np.arange(len(flux))
            wavelength = 10**axis if header["LOGLAM"] else axis
            parts.append(Pool.one(wavelength, flux, np.ones(len(flux)), 0, f"{name} {serial}", kind))
    return Pool.join(parts)


def is_for_calibration(name):
    return zlib.crc32(name.encode()) / 2**32 < CALIBRATION_SHARE


def unit(flux):
    return flux / (abs(flux[:, 60:400]).mean(axis=1, keepdims=True) + 1e-6)


class Dice:
    """Columns of random numbers, with a row for each spectrum."""

    def __init__(self, rng, count):
        self.rng, self.count = rng, count

    def even(self, low, high):
        return self.rng.uniform(low, high, (self.count, 1)).astype(np.float32)

    def log(self, low, high):
        return np.exp(self.even(np.log(low), np.log(high)))

    def normal(self, sigma, columns=1):
        return sigma * self.rng.standard_normal((self.count, columns), np.float32)

    def chance(self, share):
        return self.even(0, 1) < share

    def shifts(self, low, high):
        return np.rint(shift_of(self.log(low, high)[:, 0])).astype(int)


def bump(centre, sigma):
    return np.exp(-0.5 * np.minimum(((BIN - centre) / sigma) ** 2, 60))


def line(wavelength, shifts, fwhm_km_s):
    centre = (np.log10(wavelength / WAVELENGTHS[0]) / STEP + shifts[:, None]).astype(np.float32)
    return bump(centre, np.hypot(fwhm_km_s / float(2.355 * LIGHT_KM_S * np.log(10) * STEP), np.float32(0.45)))


def black_body(kelvin, shifts):
    rest = (WAVELENGTHS / 10 ** (STEP * shifts[:, None]) / 5000).astype(np.float32)
    return unit(rest**-5 / np.expm1(28_776 / (rest * kelvin)))


def nebula(dice, shifts):
    """The narrow lines of star formation or of an active nucleus, peaking at about 1."""
    oxygen, width = dice.log(0.15, 3), dice.log(100, 700)
    heights = {
        at: height * (oxygen if at in (4960, 5008) else dice.log(0.6, 1.5)) for at, height in NEBULAR_LINES.items()
    }
    return sum(height * line(at, shifts, width) for at, height in heights.items())


def disruptions(dice, shifts):
    """A hot continuum with broad hydrogen, helium, or both with the Bowen lines (van Velzen et al. 2021)."""
    family, width, strength = dice.even(0, 1), dice.log(5000, 20_000), dice.log(0.1, 1.2)
    hydrogen, helium = strength * (family < 0.88), strength * (family > 0.25) * dice.log(0.2, 1)
    bowen = helium * dice.chance(0.6) * dice.even(0.2, 1)
    heights = {
        6565: hydrogen,
        4863: hydrogen * dice.even(0.1, 0.5),
        4342: hydrogen * dice.even(0, 0.2),
        5877: hydrogen * dice.even(0, 0.25),
        4687: helium,
        4641: bowen * 0.7,
        4101: bowen * 0.6,
        3760: bowen * dice.even(0, 0.4),
    }
    moved = shifts + dice.normal(1.5)[:, 0]
    lines = sum(height * line(at, moved, width * dice.log(0.8, 1.25)) for at, height in heights.items())
    lines += hydrogen * dice.even(0, 0.5) * line(6565, moved + dice.normal(3)[:, 0], width * dice.log(0.3, 2))
    dust = np.exp(dice.chance(0.4) * dice.even(0, 1) * BIN / 240)
    return unit(black_body(dice.log(15_000, 40_000), shifts) * dust * (1 + lines))


def active_nuclei(dice, shifts):
    """A power law with broad Balmer lines, and the Mg II, iron and narrow lines that a disruption lacks."""
    width, strength, iron = dice.log(1200, 9000), dice.log(0.5, 5), dice.log(0.03, 0.3)
    heights = {6565: 1, 4863: dice.even(0.12, 0.35), 4342: 0.08, 4103: 0.04, 5877: 0.04, 2799: dice.even(0.15, 0.4)}
    lines = strength * sum(height * line(at, shifts, width) for at, height in heights.items())
    lines += strength * dice.even(0, 0.3) * line(6565, shifts + dice.normal(2)[:, 0], 2.2 * width)
    lines += iron * (line(4570, shifts, 12_000) + line(5260, shifts, 12_000) + 2 * line(3100, shifts, 70_000))
    narrow = nebula(dice, shifts) + line(5008, shifts, 500) + line(4960, shifts, 500) / 3
    return unit(np.exp(dice.even(-2.3, 0) * BIN * 0.0023) * (1 + lines + dice.log(0.15, 2) * narrow))


class Lessons:
    def __init__(self, supernovae, ordinary, rng, shares=TYPE_SHARES):
        self.supernovae, self.ordinary, self.rng, self.shares = supernovae, ordinary, rng, shares
        _, owner, spectra = np.unique(supernovae.object, return_inverse=True, return_counts=True)
        pairs = zip(supernovae.type.tolist(), supernovae.subtype.tolist(), strict=True)
        self.kinds = np.array([KINDS.index(pair if pair in KINDS else (pair[0], None)) for pair in pairs])
        # An object with many spectra counts for little more than one with few. The rare subtypes count for more.
        self.weights = spectra[owner] ** -0.7 * np.where((supernovae.type == "Ia") & (supernovae.subtype != ""), 2, 1)
        self.ranges = supernovae.observed(np.arange(len(supernovae)), supernovae.shift)[1]

    def galaxies(self, shifts):
        return self.ordinary.observed(self.ordinary.pick(self.rng, len(shifts), "galaxy"), shifts)[0]

    def usual_ranges(self, count):
        """The ranges that real transients were seen over, so that a range tells nothing of what a spectrum is."""
        return self.ranges[self.rng.integers(len(self.ranges), size=count)]

    def supernovae_of(self, kind, count):
        """Some are moved, and some are blends of two of the same subtype."""
        pool, rng, dice = self.supernovae, self.rng, Dice(self.rng, count)
        weights = self.weights * (pool.type == kind)
        picks = rng.choice(len(pool), count, p=weights / weights.sum())
        moved = (pool.shift[picks] + 4) * dice.log(0.5, 2)[:, 0] - 4
        moved = np.where(dice.chance(0.15)[:, 0], dice.shifts(0.08 if kind == "SLSN" else 0.02, 0.7), moved)
        shifts = np.rint(moved).clip(0, MAX_SHIFT).astype(int)
        flux, seen = pool.observed(picks, shifts + np.rint(dice.normal(0.8)[:, 0]).astype(int))
        partners = picks.copy()
        for each in np.unique(self.kinds[picks]):
            alike = self.kinds[picks] == each
            partners[alike] = rng.permutation(picks[alike])
        blended = dice.chance(0.15 if kind == "Ia" else 0.4)
        flux += blended * dice.even(0, 1) * pool.observed(partners, shifts)[0]
        continuum = flux @ blur(22)
        flux = unit(continuum + (flux - continuum) * dice.log(0.7, 1.25))
        return flux, seen, shifts, self.kinds[picks], np.where(blended[:, 0], np.nan, pool.phase[picks])

    def disruptions(self, count):
        dice = Dice(self.rng, count)
        shifts = dice.shifts(0.015, 0.35)
        share = dice.even(0, 0.7)  # They lie in nuclei, so they are never without a host.
        flux = (1 - share) * disruptions(dice, shifts) + share * self.galaxies(shifts)
        kinds = np.full(count, KINDS.index(("TDE", None)))
        return flux, self.usual_ranges(count), shifts, kinds, np.full(count, np.nan)

    def strange(self, count):
        """Transients of no known type: supernovae in which stretches have another's features, out of place."""
        pool, dice = self.supernovae, Dice(self.rng, count)
        _, types = np.unique(pool.type, return_inverse=True)
        weights = self.weights / np.bincount(types, self.weights)[types]
        picks, partners = self.rng.choice(len(pool), (2, count), p=weights / weights.sum())
        shifts = pool.shift[picks]
        flux, seen = pool.observed(picks, shifts)
        offsets = self.rng.choice([-1, 1], count) * self.rng.integers(8, 50, count)
        other, _ = pool.observed(partners, (shifts + offsets).clip(-20))
        other = other / (abs(other) @ blur(30) + 0.02) * (flux @ blur(30))
        stretches = (3 * np.sin(BIN / dice.log(15, 60) + dice.even(0, 2 * np.pi)) + dice.even(0, 3)).clip(0, 1)
        flux = unit(flux + stretches * (other - flux))
        return flux, seen, shifts, np.full(count, KINDS.index(("strange", None))), np.full(count, np.nan)

    def transients(self, count):
        """Their flux, mask, shift, kind and phase, with up to 70% of the light from a host."""
        counts = {kind: round(share * count) for kind, share in self.shares.items()}
        made_up = {"TDE": self.disruptions, "strange": self.strange}
        parts = [made_up[kind](n) if kind in made_up else self.supernovae_of(kind, n) for kind, n in counts.items()]
        flux, seen, shifts, kinds, phases = map(np.concatenate, zip(*parts, strict=True))
        dice = Dice(self.rng, len(flux))
        share = dice.chance(0.45) * dice.even(0, 0.7) * np.where(kinds == KINDS.index(("TDE", None)), 0.3, 1)[:, None]
        flux = (1 - share) * flux + share * self.galaxies(shifts)
        flux += dice.chance(0.2) * dice.log(0.05, 2) * nebula(dice, shifts)
        return flux.astype(np.float32), seen, shifts, kinds, phases

    def others(self, count):
        """The flux, mask and shift of all that is no transient."""
        pool, rng, parts = self.ordinary, self.rng, []

        def some(share, *kinds, redshifts=None, scatter=0):
            dice = Dice(rng, round(share * count))
            picks = pool.pick(rng, dice.count, *kinds)
            shifts = dice.shifts(*redshifts) if redshifts else pool.shift[picks] + np.rint(dice.normal(scatter)[:, 0])
            shifts = shifts.clip(0, ORIGIN).astype(int)
            return dice, pool.observed(picks, shifts)[0], shifts

        parts.append(some(0.1, "galaxy", redshifts=(0.01, 0.1))[1:])
        parts.append(some(0.15, "galaxy", redshifts=(0.003, 0.5))[1:])
        parts.append(some(0.05, "distant_galaxy", scatter=25)[1:])
        parts.append(some(0.11, "quasar", scatter=30)[1:])
        parts.append(some(0.05, "model_quasar", redshifts=(0.4, 5))[1:])
        parts.append(some(0.14, "star", scatter=0.5)[1:])
        parts.append(some(0.07, "odd_star", scatter=0.5)[1:])
        for kind in ("seyfert1", "model_quasar"):
            dice, flux, shifts = some(0.04, kind, redshifts=(0.01, 0.7))
            parts.append((flux + dice.log(0.05, 3) * self.galaxies(shifts), shifts))
        dice, flux, shifts = some(0.06, "galaxy", redshifts=(0.01, 0.7))
        parts.append((flux + dice.log(0.15, 10) * active_nuclei(dice, shifts), shifts))
        for kinds in (("star",), ("odd_star", "quasar")):
            dice, flux, shifts = some(0.03, "galaxy", redshifts=(0.01, 0.4))
            parts.append((flux + dice.log(0.15, 3) * some(0.03, *kinds)[1], shifts))
        dice, flux, shifts = some(0.08, "galaxy", redshifts=(0.005, 0.3))
        for share in (1, 0.3):
            height = dice.chance(share) * np.where(dice.chance(0.6), dice.log(0.1, 1.5), -dice.even(0.1, 0.8))
            flux = flux * (1 + height * bump(dice.even(60, 420), dice.log(0.5, 8)))
        parts.append((flux, shifts))
        dice, flux, shifts = some(0.02, "galaxy", redshifts=(0.005, 0.8))
        parts.append((flux + dice.log(1, 30) * nebula(dice, shifts), shifts))
        dice, flux, shifts = some(0.03, "sky")
        noise = dice.normal(1, BINS) * dice.log(0.02, 3)
        parts.append(
            (np.where(dice.chance(0.3), flux, noise + dice.chance(0.6) * np.exp(dice.normal(0.002) * BIN)), shifts)
        )
        flux, shifts = map(np.concatenate, zip(*parts, strict=True))
        return unit(flux.astype(np.float32)), self.usual_ranges(len(flux)), shifts

    def through_instruments(self, flux, seen):
        rng, dice = self.rng, Dice(self.rng, len(flux))
        waves = np.cos(np.pi * np.arange(1, 13, dtype=np.float32)[:, None] * BIN / BINS)
        sizes = dice.normal(1, 12) * dice.log(0.01, 0.15) / np.arange(1, 13, dtype=np.float32)
        ripple = dice.chance(0.4) * dice.log(0.005, 0.05) * np.sin(BIN / dice.log(7, 40) + dice.even(0, 2 * np.pi))
        flux = flux * np.exp(sizes @ waves + ripple + dice.normal(0.35) * (BIN / 240 - 1))
        bands = sum(depth * np.exp(-0.5 * ((WAVELENGTHS - at) / sigma) ** 2) for at, sigma, depth in TELLURIC_BANDS)
        flux *= 1 - dice.chance(0.35) * dice.even(-0.15, 0.7) * bands.astype(np.float32)
        flux *= 1 + dice.chance(0.1) * dice.normal(0.08) * (dice.even(200, 290) < BIN)  # where two arms join
        flux = unit(flux)
        ends = np.exp((dice.even(-40, 110) - BIN) / 30) + np.exp((BIN - dice.even(380, 540)) / 30)
        noise = dice.normal(1, BINS) * dice.log(0.004, 0.2) * (1 + np.minimum(ends, 6))
        struck = dice.chance(0.3)
        for _ in range(4):  # cosmic rays
            hit = struck * dice.chance(0.5) * dice.log(0.1, 4) * np.where(dice.chance(0.8), 1, -0.4)
            noise[np.arange(len(flux)), rng.integers(BINS, size=len(flux))] += hit[:, 0]
        for chunk in np.array_split(rng.permutation(len(flux)), max(len(flux) // CHUNK, 1)):
            power = rng.choice([70, 100, 150, 250, 400, 700, 3000], p=[0.05, 0.1, 0.08, 0.12, 0.15, 0.15, 0.35])
            sigma = 1 / (2.355 * power * np.log(10) * STEP)
            flux[chunk] = flux[chunk] @ blur(sigma) + noise[chunk] @ blur(sigma * rng.choice([0.1, 0.4, 0.8]))
        survey = dice.chance(0.25)
        first = np.where(survey, dice.even(35, 70), dice.chance(0.25) * dice.even(0, 200))
        last = np.where(survey, dice.even(425, 475), BINS - dice.chance(0.25) * dice.even(0, 170))
        gap = dice.chance(0.15) & (abs(BIN - dice.even(100, 400)) < dice.even(5, 20))
        cut = seen * ((first <= BIN) & (last >= BIN) & ~gap)
        return flux, np.where(cut.sum(axis=1, keepdims=True) >= 130, cut, seen)

    def batch(self, count):
        """Inputs, classes and phases. Each spectrum comes at its own redshift, and at one drawn from the prior."""
        flux, seen, shifts, kinds, phases = self.transients(count)
        other_flux, other_seen, other_shifts = self.others(count)
        outline = Outline.of(*self.through_instruments(np.vstack([flux, other_flux]), np.vstack([seen, other_seen])))
        total, every = len(outline.seen), np.arange(MAX_SHIFT + 1)
        drawn, redrawn = self.rng.choice(every, (2, total), p=trial_weights(every))
        own = np.concatenate([shifts, other_shifts]) + self.rng.integers(-1, 2, total)
        own = np.where(own > MAX_SHIFT + 1, redrawn, own.clip(0, MAX_SHIFT))
        others = np.full(len(other_flux), ORDINARY)
        classes = np.concatenate([kinds, others, np.full(len(kinds), ELSEWHERE), others])
        inputs = outline.at_rest(np.tile(np.arange(total), 2), np.concatenate([own, drawn]))
        return inputs, classes, np.pad(phases, (0, len(classes) - len(phases)), constant_values=np.nan)


@cache
def blur(sigma):
    matrix = gaussian_filter1d(np.eye(BINS, dtype=np.float32), sigma, axis=0, mode="nearest").T
    return np.ascontiguousarray(matrix)
