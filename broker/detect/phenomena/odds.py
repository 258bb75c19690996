"""The odds that a spectrum holds light like a phenomenon's examples, against an ordinary object or a mimic."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from broker.detect.phenomena.hosts import Bins, HostFit, Hosts
from broker.detect.phenomena.patterns import Pattern
from broker.detect.phenomena.templates import Templates
from broker.support.arrays import Floats, Ints

SHORTLIST = 40  # lights that are tested in full, of those that a quick ranking favours
RANKING_SNR = 12  # the quick ranking is made for spectra of about this S/N, where the search is hardest
USUAL_AMOUNT, AMOUNT_SPREAD = 0.12, 0.8  # the light that is expected, of the host's, and the σ of its logarithm
DEEP = 10.0  # beyond this S/N the model's errors outgrow the noise, and log odds count for less in proportion
TRIALS = 4.0  # the log odds that the many examples cost. With them added, a significance continues the screen's.
MIMIC_ODDS = -4.0  # the logarithm of the odds of each kind of mimic, before the spectrum is seen
RIVAL_WIDTHS, RIVAL_SHIFTS = 5, 5
COLOURS = (-4, -3, -2, -1, 1)  # powers of the wavelength
BUMP_WIDTHS = (8, 16, 32, 64, 128)  # σ in pixels
ELSEWHERE = 2.0  # the log odds that the examples must keep without the one feature that outweighs them
BLEND_COST = 10.0  # the χ² that one more example must explain
DISTINCT = 0.05  # the least share of an example's information that must be its own, for its amount to be found


class Lights(NamedTuple):
    """Rows of light in bins, of which one may have been added to a spectrum."""

    rows: Floats
    log_priors: Floats
    ranking: Floats  # what turns a score into a rough significance

    def likeliest(self, fit: HostFit) -> tuple[Ints, Floats, Floats]:
        """A shortlist of rows, with the χ² that each explains and its amount."""
        score, count = self.rows @ fit.weighted, min(SHORTLIST, len(self.rows))
        chosen = (score * self.ranking).argpartition(-count)[-count:]
        score, information = np.maximum(score[chosen], 1e-6), fit.information(self.rows[chosen])
        return chosen, score * score / information, score / information

    def best(self, fit: HostFit) -> Floats:
        rows, chi2, _ = self.likeliest(fit)
        return np.asarray(self.rows[rows[chi2.argmax()]])

    def log_odds(self, fit: HostFit, doubt: float) -> float:
        """That any of them is there, in any amount."""
        rows, chi2, _ = self.likeliest(fit)
        return float(np.logaddexp.reduce(_log_odds(chi2 / doubt) + self.log_priors[rows]))


class Weighing(NamedTuple):
    """The examples against an ordinary object."""

    fit: HostFit
    doubt: float  # the reduced χ² that the best example leaves, if above one. Every χ² is divided by it.
    rows: Ints  # the shortlist
    chi2: Floats
    log_odds: Floats
    total: float  # the log odds of them all


class Odds:
    """One phenomenon's examples, each at several velocities, and the simpler things that could mimic them."""

    def __init__(self, templates: Templates, rivals: Sequence[Pattern], hosts: Hosts, bins: Bins) -> None:
        self.templates, self._rivals, self._hosts, self._bins = templates, rivals, hosts, bins
        self._shifts = sorted({0, -templates.leeway, templates.leeway})

    def significance(self, weighing: Weighing, snr: float) -> float:
        """Of the examples together. It is small where a mimic fits as well."""
        log_odds = weighing.total - np.logaddexp(0, self._mimics.log_odds(weighing.fit, weighing.doubt) + MIMIC_ODDS)
        return math.sqrt(2 * max(min(log_odds, log_odds / max(snr / DEEP, 1)) + TRIALS, 0))

    def weigh(self, flux: Floats, ivar: Floats) -> Weighing:
        return self._weighed(self._hosts.fit(self._bins.measure(flux, ivar)))

    def _weighed(self, fit: HostFit) -> Weighing:
        rows, chi2, amounts = self._examples.likeliest(fit)
        doubt = max((fit.chi2 - float(chi2.max())) / max(fit.bins, 1), 1)
        unusual = (np.log(amounts / USUAL_AMOUNT) / AMOUNT_SPREAD) ** 2
        log_odds = _log_odds(chi2 / doubt) - unusual / 2 + self._examples.log_priors[rows]
        return Weighing(fit, doubt, rows, chi2, log_odds, float(np.logaddexp.reduce(log_odds)))

    def is_mimicked(self, weighing: Weighing) -> bool:
        """Whether a mimic is likelier, or all the evidence lies in one feature. Such a spectrum must get no name."""
        fit, doubt, bar = weighing.fit, weighing.doubt, weighing.total - MIMIC_ODDS
        if self._mimics.log_odds(fit, doubt) > bar:
            return True
        if self._bumps.log_odds(fit, doubt) <= bar:
            return False
        bump = self._bumps.best(fit)
        distance = (self._bins.middles - self._bins.middles[abs(bump).argmax()]).astype(np.float32) / BUMP_WIDTHS[2]
        for power in range(3):  # which frees its height, its place and its width
            fit = fit.allowing(bump * distance**power)
        return self._weighed(fit.allowing(self._mimics.best(fit))).total < ELSEWHERE

    def examples_of(self, rows: Ints) -> Ints:
        return rows % len(self.templates.examples)

    def blend(self, fit: HostFit, first: int, most: int) -> tuple[Floats, int]:
        """One row's light with that of those which mend its fit most, and their number."""
        rows = self._examples.rows
        score, information = rows @ fit.weighted, fit.information(rows)
        chosen, amounts = [first], np.array([score[first] / information[first]])
        overlaps = (rows @ fit.pulled(rows[first]))[:, None]
        while len(chosen) < most:
            unused = information - np.vecdot(overlaps @ np.linalg.inv(overlaps[chosen]), overlaps)
            gains = np.maximum(score - overlaps @ amounts, 0) ** 2 / np.maximum(unused, DISTINCT * information)
            if gains.max() < BLEND_COST:
                break
            more = [*chosen, int(gains.argmax())]
            overlaps = np.column_stack([overlaps, rows @ fit.pulled(rows[more[-1]])])
            if (solved := np.linalg.solve(overlaps[more], score[more])).min() < 0:
                break
            chosen, amounts = more, solved
        return np.asarray(amounts @ [self._light(row) for row in chosen], np.float32), len(chosen)

    def _light(self, row: int) -> Floats:
        shift, example = divmod(row, len(self.templates.examples))
        return self.templates.light(example, self._shifts[shift])

    @cached_property
    def _examples(self) -> Lights:
        """Each object is as likely as another, however many spectra of it there are."""
        examples, shifts = self.templates.examples, len(self._shifts)
        _, source, spectra = np.unique([each.source for each in examples], return_inverse=True, return_counts=True)
        priors = np.exp(-self.templates.penalties / 2) / spectra[source]
        rows = [self._bins.means(self._light(row)) for row in range(shifts * len(examples))]
        return self._lights(rows, np.tile(priors / priors.sum() / shifts, shifts))

    @cached_property
    def _mimics(self) -> Lights:
        """What ordinary objects often have: a rival's lines, or another colour."""
        lines = [
            rival.heights @ self._gaussians(rival.centres + shift, width)
            for rival in self._rivals
            for width in np.geomspace(*rival.widths, RIVAL_WIDTHS)
            for shift in np.linspace(*rival.shifts, RIVAL_SHIFTS + 2)[1:-1]
        ]
        wavelength = self.templates.grid.wavelength(self._bins.middles)
        colours = [(wavelength / np.median(wavelength)) ** power for power in COLOURS]
        return self._lights(lines + colours, np.array([1 / len(kind) for kind in (lines, colours) for _ in kind]))

    @cached_property
    def _bumps(self) -> Lights:
        """One feature anywhere, up or down."""
        size = self.templates.grid.size
        bumps = np.vstack([self._gaussians(np.arange(0.0, size, max(width, 12)), width) for width in BUMP_WIDTHS])
        return self._lights([*bumps, *-bumps], np.full(2 * len(bumps), 1 / len(bumps)))

    def _gaussians(self, centres: Floats, width: float) -> Floats:
        """A row for each centre. A bin widens it, and keeps its area."""
        widths = np.hypot(width, self._bins.widths / 3.5)
        distance = abs(self._bins.middles - centres[:, None]) / widths
        return np.asarray(np.exp(-0.5 * distance**2) * (distance < 6) * width / widths)

    def _lights(self, rows: Sequence[Floats], priors: Floats) -> Lights:
        guide, lights = self._bins.guide, np.array(rows, np.float32)
        usual = self._hosts.fit(self._bins.measure(guide, np.full_like(guide, RANKING_SNR**2)))
        return Lights(lights, np.log(priors, dtype=np.float32), usual.information(lights) ** -0.5)


def _log_odds(chi2: Floats) -> Floats:
    """Of a light that explains so much, over all its amounts. The surer the amount, the fewer of them fit."""
    return np.asarray((chi2 - np.log1p(chi2)) / 2)
