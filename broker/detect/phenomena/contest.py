"""Let rival accounts of a spectrum compete. Each takes its light out, and the one that leaves least behind wins."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, Misfit, Scan, scan_row
from broker.detect.misfit.split import FAINTEST
from broker.detect.misfit.windows import Slack, Window
from broker.detect.phenomena.proposals import Proposal
from broker.detect.phenomena.templates import running_mean
from broker.jit import kernel
from broker.jit.searches import place_of_strongest
from broker.jit.sums import dot
from broker.support.arrays import Floats

NOISE = 0.8  # what noise alone leaves in a cell of a scan, which is under one because of the slack
LEAST_GAIN = 3.0  # χ² beyond its cost that an account must explain to be given
LEEWAY = 4.0  # χ² by which an example's features may fall short of its cost, since its colour counts for something
ROUGH_FIT, BY_CHANCE = 0.15, 100.0  # they must also explain this share of whatever is left beyond so much χ²
BLEND_DOUBT = 0.93  # a blend of examples is so pliable that only this share of its gain counts
FINALISTS, FAR_BEHIND = 3, 0.2  # how many have their amplitude refined, and the share of the best gain that they need
MOST_TAKEN = 0.5  # of the light. Where more goes, the population's mean is put in its place.
ONE_FEATURE = 40  # pixels on each side of a peak that may belong to it
FEATURELESS = 401  # pixels over which a light is averaged to leave only its colour
NEARBY = 5  # cells of a scan over which an error spreads
SMOOTH = 61  # pixels over which a light's level is taken; its departures from that are its features
# How far real things stray from their examples and line lists: shares of a light's features, and of its level.
FEATURE_ERROR = 0.5
LEVEL_ERRORS = {NARROW: 0.04, MEDIUM: 0.08, BROAD: 0.3}


class Remainder(NamedTuple):
    """A spectrum without some light: (flux − light + filler) × gain, so that it is still of the usual brightness."""

    flux: Floats
    ivar: Floats
    scan: Scan
    light: Floats
    share: float  # of all the light
    filler: float  # in units of the population's mean
    gain: float


class Contender(NamedTuple):
    proposal: Proposal
    remainder: Remainder
    gain: float  # the χ² that it explains, less its cost


def ranked(proposals: Iterable[Proposal], misfit: Misfit, flux: Floats, ivar: Floats, scan: Scan) -> list[Contender]:
    """The best first. The model absorbs part of any light, so the best have their amounts refined."""
    before, observed = leftover(scan), (ivar > 0).astype(np.float32)
    whole, usual = dot(observed, np.nan_to_num(flux)), dot(observed, misfit.split.template)

    def tried(proposal: Proposal, amount: float) -> Contender:
        light = proposal.light * np.float32(amount)
        share = dot(observed, light) / max(whole, float(FAINTEST) * usual)
        filler, gain = max(share - MOST_TAKEN, 0) * whole / usual, 1 / (1 - min(share, MOST_TAKEN))
        rest = (
            (flux - light + np.float32(filler) * misfit.split.template) * np.float32(gain),
            ivar / np.float32(gain**2),
        )
        remainder = Remainder(*rest, scan_row(misfit, *rest), light, share, filler, gain)
        return Contender(
            proposal,
            remainder,
            (before - leftover(remainder.scan)) * (BLEND_DOUBT if proposal.is_blend else 1) - proposal.cost,
        )

    def refined(first: Contender) -> Contender:
        """By a parabola through none of the light, the first amount and one more."""
        proposal, second = first.proposal, tried(first.proposal, more := 1.5 if first.gain > 0 else 0.5)
        one, other = first.gain + proposal.cost, (second.gain + proposal.cost) / more
        bend = (one - other) / (more - 1)
        peak = np.clip((one + bend) / (2 * bend), 0.2, 4) if bend > 0 else 3
        return max(first, second, tried(proposal, float(peak)), key=_gain)

    def shows_its_features(contender: Contender) -> bool:
        """An example must fit better than its colour alone does, also away from the one strongest residual."""
        proposal, remainder = contender.proposal, contender.remainder
        if not proposal.example or proposal.is_weighed:
            return True
        plain = tried(proposal._replace(light=running_mean(remainder.light[None], FEATURELESS)[0]), 1).remainder
        near = strongest_feature(scan, ONE_FEATURE)
        left = leftover_beyond(remainder.scan, *near)
        return leftover_beyond(plain.scan, *near) - left > proposal.cost - LEEWAY + ROUGH_FIT * max(left - BY_CHANCE, 0)

    first = sorted((tried(proposal, 1) for proposal in proposals), key=_gain, reverse=True)
    close = [each for each in first[:FINALISTS] if each.gain >= FAR_BEHIND * first[0].gain or first[0].gain <= 0]
    standing = sorted([*map(refined, close), *first[len(close) :]], key=_gain, reverse=True)
    standing = [each for each in standing if each.gain > LEAST_GAIN and _is_bright_enough(each)]
    while standing and not shows_its_features(standing[0]):
        del standing[0]
    return standing


def _is_bright_enough(contender: Contender) -> bool:
    return abs(contender.remainder.share) >= contender.proposal.phenomenon.least_light_share


def _gain(contender: Contender) -> float:
    return contender.gain


def strongest_feature(scan: Scan, reach: int) -> tuple[int, int]:
    """The pixels around the strongest narrow or medium residual."""
    narrow, medium = place_of_strongest(scan.narrow), place_of_strongest(scan.medium)
    peak = narrow if abs(scan.narrow[narrow]) > abs(scan.medium[medium]) else medium * MEDIUM.width
    return max(peak - reach, 0), peak + reach


def leftover(scan: Scan) -> float:
    """About the χ² beyond noise that a scan leaves. A feature of nσ under a window adds n²."""
    return leftover_beyond(scan, 0, 0)


@kernel
def leftover_beyond(scan: Scan, start: int, stop: int) -> float:
    """The same without a range of pixels."""
    total = dot(scan.shape.fit.coefficients, scan.shape.fit.coefficients)
    # The cells under a window are its σ times √(2π).
    for values, width, cells in ((scan.narrow, NARROW.width, 3.76), (scan.medium, MEDIUM.width, 3.51)):
        for part in (values[: start // width], values[stop // width :]):
            observed = np.int32(0)
            for j in range(len(part)):
                observed = np.int32(observed + (part[j] != 0))
            total += (dot(part, part) - NOISE * observed) / cells
    for b in range(len(scan.broad)):
        if scan.shape.weights[b] > 0 and not start < (b + 0.5) * BROAD.width < stop:
            total += scan.shape.weighted[b] ** 2 / scan.shape.weights[b] / NOISE - 1
    return float(total)


def forgiving(misfit: Misfit, contender: Contender, at_lines: Floats) -> Misfit:
    """The model with more slack where light was taken out, since no example or line list is exact.

    A bright phenomenon may have a continuum that was not all taken out, so the object's own features get slack too.
    `at_lines` is 1 near every known emission line, and 0 elsewhere.
    """
    remainder, guide = contender.remainder, misfit.split.guide
    contrast = remainder.light * np.float32(remainder.gain) / np.maximum(remainder.scan.continuum, FAINTEST)
    level, fine_guide = running_mean(np.array([contrast, guide]), SMOOTH)
    dilution = min(float(abs(level).max()), MOST_TAKEN) * contender.proposal.phenomenon.has_a_continuum
    fine, coarse = (
        dilution * abs(guide / each - 1) for each in (fine_guide, running_mean(guide[None], FEATURELESS)[0])
    )
    weak_lines = contender.proposal.phenomenon.brings_weak_lines * remainder.scan.emission * at_lines
    features = FEATURE_ERROR * abs(contrast - level) + fine + weak_lines

    def widened(slack: Slack, window: Window, others: Floats) -> Slack:
        error = (LEVEL_ERRORS[window] * abs(level) + others).astype(np.float32)
        return Slack(slack.base + _highest_near(error, window.width, NEARBY) ** 2, slack.rise)

    return misfit._replace(
        narrow=widened(misfit.narrow, NARROW, features),
        medium=widened(misfit.medium, MEDIUM, features),
        broad=widened(misfit.broad, BROAD, coarse),
    )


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
