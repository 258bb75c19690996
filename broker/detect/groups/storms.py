"""Groups that belong to one exposure, and so to the instrument."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import bdtrc

from broker.detect.groups.candidate import FALSE_GROUPS, MIN_MEMBERS, STRANGE, Candidate, Trait, per_spectrum
from broker.detect.groups.sample import Sample
from broker.detect.groups.window import NO_EXPOSURE, Window
from broker.spectra.faults import Fault
from broker.support.arrays import Bools, Ints

WEATHER, LEAST_RATE = 8.0, 0.02  # sound exposures have up to this many times the usual rate of a flag, and this more
MOST_RATE = 0.9
RICHEST = 0.3  # no sky has a larger share of novelties
MIN_FLAGGED = 30
ALERT = Fault(0)  # stands among the flags for being strange
ROUTINE = Fault.SPIKE | Fault.SKY_RESIDUAL | Fault.TELLURIC_RESIDUAL | Fault.EXCESS_NOISE
HARMFUL = 0.1  # the share of strange spectra that shows that cleaning has not coped with a routine fault
NAMELESS_SPAN = 1_000
FAR_MORE, SURELY_MORE = 2.5, 1e-4  # a group's share of an exposure against the window's, and the chance of that


def storms(reference: Sample, window: Window, centres: Ints, *, alerts: bool) -> Iterator[Candidate]:
    """Exposures in which a flag, or an alert, is far more common than in the reference and in the other exposures."""
    # Spectra that name no exposure may be from any, so they are a storm only if they stand out in the stream itself.
    earlier = (window.exposure == NO_EXPOSURE) & (np.arange(len(window)) < len(window) - NAMELESS_SPAN)
    exposures, which, sizes = np.unique(np.where(earlier, -1, window.exposure), return_inverse=True, return_counts=True)
    sizes[exposures == NO_EXPOSURE] = min(len(window), NAMELESS_SPAN)
    tested = np.isin(exposures, window.exposure[centres])
    signs = [*Fault, ALERT] if alerts else [*Fault]
    for sign in signs:
        marked = _has(sign, window)
        counts = np.bincount(which, marked, len(exposures)).astype(int)
        usual = np.mean(reference.faults & sign > 0) if sign else STRANGE
        rates = np.maximum(usual, (counts.sum() - counts) / np.maximum(len(window) - sizes, 1))
        limits = (WEATHER * rates + LEAST_RATE).clip(0 if sign else RICHEST, MOST_RATE)
        for n in np.flatnonzero(tested & (counts >= (MIN_FLAGGED if sign else MIN_MEMBERS))):
            if (p := float(per_spectrum(bdtrc(counts[n] - 1, sizes[n], limits[n]), len(signs)))) > FALSE_GROUPS:
                continue
            members = np.flatnonzero(marked & (which == n))
            if not sign & ROUTINE or is_harmful(window, members):
                trait: Trait = "flag" if sign else "alerts"
                region = partial(_marked, exposures[n], sign)
                yield Candidate(trait, region, members, len(window), float(rates[n] * sizes[n]), p)


def is_harmful(window: Window, members: Ints) -> bool:
    return bool(np.mean(window.p_value[members] <= STRANGE) >= HARMFUL)


def _has(sign: Fault, window: Window) -> Bools:
    return np.asarray(window.faults & sign > 0 if sign else window.p_value <= STRANGE)


def _marked(exposure: int, sign: Fault, sample: Sample) -> Bools:
    if not isinstance(sample, Window):
        return np.zeros(len(sample), bool)
    return np.asarray((sample.exposure == exposure) & _has(sign, sample))


def blamed_exposure(window: Window, members: Ints, *, floods: bool) -> int | None:
    """The exposure that the members share far more than the window does, or, with `floods`, that they swamp."""
    exposures, counts = np.unique(window.exposure[members], return_counts=True)
    counts[exposures == NO_EXPOSURE] = 0
    order, size = np.argsort(-counts, kind="stable"), len(members)
    large = order[counts[order] >= MIN_MEMBERS]
    swamped = [counts[n] for n in large if counts[n] > RICHEST * np.count_nonzero(window.exposure == exposures[n])]
    if floods and 2 * sum(swamped) >= size:
        return int(exposures[order[0]])
    for most in order[:1], order[:2]:  # A field is often observed twice.
        rows, count = np.flatnonzero(np.isin(window.exposure, exposures[most])), counts[most].sum()
        share, later = len(rows) / len(window), len(window) - 1 - rows[-1]
        crowded = count >= max(0.5, FAR_MORE * share) * size and bdtrc(count - 1, size, share) <= SURELY_MORE
        goes_on = FAR_MORE * np.count_nonzero(members > rows[-1]) > max(later * count / len(rows), FAR_MORE)
        if crowded and not goes_on:
            return int(exposures[order[0]])
    return None


def main_exposure(window: Window, members: Ints) -> int | None:
    """The exposure that most of the members are from, if there is one."""
    exposures, counts = np.unique(window.exposure[members], return_counts=True)
    main = int(exposures[counts.argmax()])
    return main if 2 * counts.max() > len(members) and main != NO_EXPOSURE else None
