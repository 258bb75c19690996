"""Let proposals compete. Each takes its light out of the spectrum, and the one that leaves least behind wins."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from broker.detect.accounts.proposals import Proposal
from broker.detect.examination import Examiner
from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, Misfit, Scan, scan_row
from broker.detect.misfit.split import FAINTEST
from broker.detect.misfit.statistics import WEAK_CORE
from broker.detect.misfit.windows import Slack, Window
from broker.detect.phenomena.definitions import UNEXPLAINED
from broker.detect.phenomena.templates import amount_of, running_mean
from broker.jit import kernel, summing_kernel
from broker.jit.sums import dot
from broker.support.arrays import Floats

NOISE = 0.8  # what noise alone leaves in a cell of a scan, which is under one because of the slack
MOST_TAKEN = 0.7  # of the light. What is left is brightened to the usual level, by no more than this needs.
UNNAMED_CREDIT = 0.75  # of what a shape with no name explains, since it may bend to fit where a known one cannot
WORTH_REFITTING = 0.15  # the share by which a light's amount must change
NEARBY = 5  # cells of a scan over which an error spreads
SMOOTH = 61  # pixels over which a light's level is taken; its departures from that are its features
# How far real things stray from their examples and line lists: shares of a light's features, and of its level.
FEATURE_ERROR = 0.5
LEVEL_ERRORS = {NARROW: 0.04, MEDIUM: 0.08, BROAD: 0.3}


class Remainder(NamedTuple):
    """What is left of a spectrum, brightened by `scale` to the usual level, and scanned against `misfit`."""

    flux: Floats
    ivar: Floats
    misfit: Misfit
    scan: Scan
    scale: float = 1

    def share_of(self, light: Floats) -> float:
        """Of all the light that is left."""
        return _share(light, self.flux, self.ivar, self.misfit.split.template)

    def without(self, light: Floats) -> "Remainder":
        scale = 1 / (1 - min(self.share_of(light), MOST_TAKEN))
        flux, ivar = (self.flux - light) * np.float32(scale), self.ivar / np.float32(scale**2)
        return Remainder(flux, ivar, self.misfit, scan_row(self.misfit, flux, ivar), self.scale * scale)


@summing_kernel
def _share(light: Floats, flux: Floats, ivar: Floats, template: Floats) -> float:
    part = whole = usual = zero = np.float32(0)
    for j in range(len(light)):
        seen = ivar[j] > 0
        part += light[j] if seen else zero
        whole += flux[j] if seen else zero
        usual += template[j] if seen else zero
    return float(part / max(whole, FAINTEST * usual))


class Contender(NamedTuple):
    proposal: Proposal
    light: Floats  # on the scale of the spectrum as it came
    share: float  # of all the light
    remainder: Remainder
    gain: float  # the χ² that it explains, less its cost


def ranked(proposals: Iterable[Proposal], before: Remainder) -> list[Contender]:
    """Those that explain more than they cost, the best first."""
    whole = leftover(before.scan)

    def tried(proposal: Proposal, light: Floats) -> Contender:
        after = before.without(light)
        credit = UNNAMED_CREDIT if proposal.phenomenon.name == UNEXPLAINED else 1
        gain = credit * (whole - leftover(after.scan)) - proposal.cost
        return Contender(proposal, light / np.float32(before.scale), before.share_of(light), after, gain)

    def fitted(proposal: Proposal) -> Contender:
        """The continuum's model absorbs part of a wide light, so its amount is found again in what it leaves."""
        first = tried(proposal, proposal.light)
        if proposal.is_narrow:
            return first
        more = amount_of(first.remainder.scan, proposal.light * np.float32(first.remainder.scale / before.scale))
        if abs(more) < WORTH_REFITTING or first.gain < -proposal.cost / 2:
            return first
        return max(first, tried(proposal, proposal.light * np.float32(1 + np.clip(more, -0.8, 3))), key=_gain)

    contenders = (each for each in map(fitted, proposals) if each.gain > 0)
    bright = (each for each in contenders if abs(each.share) >= each.proposal.phenomenon.least_light_share)
    return sorted(bright, key=_gain, reverse=True)


def _gain(contender: Contender) -> float:
    return contender.gain


@kernel
def leftover(scan: Scan) -> float:
    """About the χ² beyond noise that a scan leaves. A feature of nσ under a window adds n²."""
    total = dot(scan.shape.fit.coefficients, scan.shape.fit.coefficients)
    for values, cells in ((scan.narrow, 3.76), (scan.medium, 3.51)):  # A window covers √(2π) times its σ in cells.
        observed = np.int32(0)
        for j in range(len(values)):
            observed = np.int32(observed + (values[j] != 0))
        total += (dot(values, values) - NOISE * observed) / cells
    for b in range(len(scan.broad)):
        if scan.shape.weights[b] > 0:
            total += scan.shape.weighted[b] ** 2 / scan.shape.weights[b] / NOISE - 1
    return float(total)


def allowing_for(contender: Contender, examiner: Examiner) -> Remainder:
    """What a contender leaves, with more slack where its light was, since no example or line list is exact."""
    left, phenomenon = contender.remainder, contender.proposal.phenomenon
    contrast = contender.light * np.float32(left.scale) / np.maximum(left.scan.continuum, FAINTEST)
    level = running_mean(contrast[None], SMOOTH)[0]
    features = FEATURE_ERROR * abs(contrast - level)
    if phenomenon.brings_weak_lines:
        at_lines = np.maximum(1 - examiner.zones.clear, examiner.grid.near(examiner.known.narrow_lines, WEAK_CORE))
        features += phenomenon.brings_weak_lines * left.scan.emission * at_lines

    def widened(slack: Slack, window: Window) -> Slack:
        error = (LEVEL_ERRORS[window] * abs(level) + features * (window is not BROAD)).astype(np.float32)
        return Slack(slack.base + _highest_near(error, window.width, NEARBY) ** 2, slack.rise)

    old = left.misfit
    misfit = old._replace(
        narrow=widened(old.narrow, NARROW), medium=widened(old.medium, MEDIUM), broad=widened(old.broad, BROAD)
    )
    return left._replace(misfit=misfit, scan=scan_row(misfit, left.flux, left.ivar))


@kernel
def _highest_near(values: Floats, width: int, reach: int) -> Floats:
    """For each cell of `width` pixels, the highest value within `reach` cells."""
    cells = np.zeros(-(-len(values) // width) + 2 * reach, np.float32)
    for j in range(len(values)):
        cells[j // width + reach] = max(cells[j // width + reach], values[j])
    highest = np.zeros(len(cells) - 2 * reach, np.float32)
    for k in range(2 * reach + 1):
        for j in range(len(highest)):
            highest[j] = cells[j + k] if cells[j + k] > highest[j] else highest[j]
    return highest
