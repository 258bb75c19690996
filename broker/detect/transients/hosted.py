"""The search for a supernova inside a galaxy's light.

Matched filters set what the host's fit leaves against a bank of lights: supernovae, and things that resemble them.
A network, which models/build_hosted.py taught on planted examples, weighs their significances.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from broker.detect.phenomena.hosts import Bins, HostFit, Hosts, fit_host, measure_bins
from broker.detect.transients.network import Network
from broker.jit import kernel
from broker.jit.sums import dot
from broker.spectra.grid import Grid
from broker.support.arrays import Floats, Ints

SHIPPED = Path(__file__).with_name("hosted.npz")
TYPES = ("Ia", "Ibc", "II", "SLSN")  # The network's classes are these, an ordinary galaxy and any other novelty.
GLANCED_AT, SHORTLIST = 64, 3  # supernovae that the first look ranks, and that it tests in full
WORTH_WEIGHING = 3.1  # σ in the first look, which about one ordinary galaxy in twenty passes
UNWEIGHED = -4.5  # the usual log odds of one that just passes, below which those of the rest continue
SATURATION = 50.0  # the χ² beyond which significances reach the network as ratios, so that bright and faint look alike
BLENDED, REFITS = 12, 3  # supernovae of which the fitted light is made, and the times that the host is fitted under it


class Bank(NamedTuple):
    """Lights in families of similar ones. The supernovae come first, and each is an average of real spectra."""

    wavelength: Floats
    lights: Floats
    families: Ints  # the first row of each
    types: Ints  # This and the rest have an entry for each supernova.
    shares: Floats  # of its family
    phases: Floats  # days after maximum light, or NaN


class Hosted(NamedTuple):
    probability: float  # that a supernova is there, and the spectrum is neither ordinary nor novel in another way
    ordinary: float  # the probability that nothing is there
    type: str
    confidence: float  # that it is a supernova of that type
    phase: float | None
    significance: float
    light: Floats  # on the grid, in the spectrum's units


@cache
def shipped() -> tuple[Bank, Network]:
    with np.load(SHIPPED, allow_pickle=False) as arrays:
        return Bank(*(arrays[name] for name in Bank._fields)), Network.from_arrays(arrays, "network")


class Filters:
    """A bank's lights in one population's bins."""

    def __init__(self, bank: Bank, bins: Bins, grid: Grid) -> None:
        self.bank, self.supernovae = bank, len(bank.types)
        middles = grid.wavelength(bins.middles)
        self.lights = np.array([np.interp(middles, bank.wavelength, light) for light in bank.lights], np.float32)
        self._columns, self._squares = self.lights.T.copy(), self.lights**2
        self._of_supernovae = bank.families[: bank.families.searchsorted(self.supernovae)]

    def test(self, fit: HostFit) -> tuple[Floats, Floats]:
        """Each light's significance, and the inverse of its amount's error."""
        used = fit.absorbable @ self._columns
        sharpness = np.sqrt(np.maximum(self._squares @ fit.weights - np.einsum("kn,kn->n", used, used), 1))
        return self.lights @ fit.weighted / sharpness, sharpness

    def features(self, fit: HostFit, z: Floats, sharpness: Floats) -> Floats:
        """What the network sees, of which nothing depends on the grid or on the host's basis."""
        count = self.supernovae
        best, rival = int(z[:count].argmax()), count + int(z[count:].argmax())
        strongest = max(float(z[best]), float(z[rival]), 0) ** 2
        misfit = max(fit.chi2 - strongest, 1) / max(fit.bins, 1)
        scale = (max(misfit, 1) + strongest / SATURATION) ** -0.5
        # What each light still explains beside the best supernova, and beside the best mimic.
        pair = [best, rival]
        overlaps = fit.pulled(self.lights[pair]) @ self._columns / sharpness / sharpness[pair, None]
        beside = (z - z[pair, None] * overlaps) / np.sqrt(np.maximum(1 - overlaps**2, 0.05))
        peaks = np.maximum.reduceat(np.vstack([z, beside]), self.bank.families, axis=1) * scale
        odds = np.exp(np.maximum(z[:count] * scale, 0) ** 2 / 2) * self.bank.shares
        votes = np.log(np.add.reduceat(odds, self._of_supernovae))
        outliers = np.sort(fit.weighted / np.sqrt(fit.weights + 1e-9))[[0, 1, 2, -3, -2, -1]] * scale
        families, amount = len(votes), max(z[best] / sharpness[best], 1e-3)
        sizes = np.log([scale, misfit, fit.bins + 1, amount, sharpness[best], sharpness[rival]])
        left = np.arcsinh([peaks[1, :families].max() / scale, peaks[2, :families].max() / scale])
        parts = [votes.max()], np.log1p(votes.max() - votes), peaks[0], peaks[1, families:], peaks[2, :families]
        return np.concatenate([*parts, outliers, sizes, left], dtype=np.float32)


class HostedSearch:
    """For one population. Spectra are on its grid and scaled to its mean, with an ivar of 0 where they are masked."""

    def __init__(self, hosts: Hosts, bins: Bins, grid: Grid) -> None:
        bank, self._network = shipped()
        self._hosts, self._bins, self._filters = hosts, bins, Filters(bank, bins, grid)
        self._wavelength = grid.wavelength(np.arange(grid.size))
        # Each is divided by its sharpness in a usual spectrum, so that its score is about its significance.
        _, sharpness = self._filters.test(hosts.fit(bins.measure(bins.guide, np.full_like(bins.guide, 12**2))))
        few = np.linspace(0, len(bank.types) - 1, GLANCED_AT).astype(int)
        self._few = self._filters.lights[few] / sharpness[few, None]

    def log_odds(self, flux: Floats, ivar: Floats) -> Floats:
        """Of `Hosted.probability`, for each row. Where a first look finds little, that stands in for them."""
        glances = _first_looks(self._hosts, self._bins, self._few, flux, ivar)
        log_odds = UNWEIGHED + glances - np.float32(WORTH_WEIGHING)
        for n in np.flatnonzero(glances > WORTH_WEIGHING):
            logits = self._weighed(flux[n], ivar[n])[0]
            log_odds[n] = np.logaddexp.reduce(logits[: len(TYPES)]) - np.logaddexp.reduce(logits[len(TYPES) :])
        return log_odds

    def weigh(self, flux: Floats, ivar: Floats) -> Hosted:
        logits, fit, z = self._weighed(flux, ivar)
        chances, bank = np.exp(logits - np.logaddexp.reduce(logits)), self._filters.bank
        kind = int(logits[: len(TYPES)].argmax())
        rows = np.where(bank.types == kind, z[: len(bank.types)], -np.inf).argsort()[-BLENDED:]
        amounts, best = self._amounts(rows, fit, flux, ivar), max(float(z[rows[-1]]), 0)
        light = np.interp(self._wavelength, bank.wavelength, amounts @ bank.lights[rows]).astype(np.float32)
        dated = amounts * np.isfinite(bank.phases[rows])
        phase = (
            float(dated @ np.nan_to_num(bank.phases[rows]) / dated.sum()) if 2 * dated.sum() > amounts.sum() else None
        )
        significance = best / max((fit.chi2 - best**2) / max(fit.bins, 1), 1) ** 0.5
        probability, ordinary = min(float(chances[: len(TYPES)].sum()), 1), float(chances[len(TYPES)])
        return Hosted(probability, ordinary, TYPES[kind], float(chances[kind]), phase, significance, light)

    def _weighed(self, flux: Floats, ivar: Floats) -> tuple[Floats, HostFit, Floats]:
        """The network's logits, the host's fit and each light's significance."""
        fit = self._hosts.fit(self._bins.measure(flux, ivar))
        z, sharpness = self._filters.test(fit)
        return self._network(self._filters.features(fit, z, sharpness)).astype(float), fit, z

    def _amounts(self, rows: Ints, fit: HostFit, flux: Floats, ivar: Floats) -> Floats:
        """Of some supernovae together. The host's fit is not linear in them, so it is repeated on what they leave."""
        lights, amounts, rest = self._filters.lights[rows], np.zeros(len(rows)), 1.0
        for turn in range(REFITS):
            if turn:
                light = (amounts @ lights).astype(np.float32)
                rest = max(1 - float(light @ fit.weights / (self._bins.levels @ fit.weights + 1e-9)), 0.2)
                left = flux - np.repeat(light, self._bins.widths.astype(int))
                fit = self._hosts.fit(self._bins.measure(left / rest, ivar * rest**2))
            information = (fit.pulled(lights) @ lights.T).astype(float) / rest**2
            root = np.linalg.cholesky(information + (1 + 1e-4 * information.trace()) * np.eye(len(rows)))
            amounts = nnls(root.T, np.linalg.solve(root, lights @ fit.weighted / rest + information @ amounts))[0]
        return amounts


@kernel
def _first_looks(hosts: Hosts, bins: Bins, lights: Floats, flux: Floats, ivar: Floats) -> Floats:
    """For each row, the highest significance among the lights that have the highest scores."""
    found, scores = np.empty(len(flux), np.float32), np.empty(len(lights), np.float32)
    pulled, along = np.empty_like(hosts.mean), np.empty(len(hosts.vectors), np.float32)
    for n in range(len(flux)):
        weighted, weights, pull, root, chi2 = fit_host(hosts, measure_bins(bins, flux[n], ivar[n]))
        for k in range(len(lights)):
            scores[k] = dot(weighted, lights[k])
        best = -np.inf
        for _ in range(SHORTLIST):
            k = int(scores.argmax())
            light = lights[k]
            for b in range(len(light)):
                pulled[b] = weights[b] * light[b]
            information = dot(pulled, light)
            for b in range(len(light)):
                pulled[b] = pull[b] * light[b]
            for a in range(len(along)):
                along[a] = dot(pulled, hosts.vectors[a])
            for a in range(len(along)):
                information -= dot(along, root[a]) ** 2
            best, scores[k] = max(best, scores[k] / np.sqrt(max(information, 1e-3))), -np.inf
        found[n] = best / np.sqrt(max((chi2 - best * best) / max(int(np.count_nonzero(weights)), 1), 1))
    return found
