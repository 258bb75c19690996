"""Storms: one quality flag, or plain strangeness, in far too many spectra of an exposure or a stretch of the stream."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.ndimage import find_objects, label, uniform_filter1d
from scipy.special import bdtrc

from broker.detect.groups.candidate import (
    FALSE_GROUPS,
    FAULT_TESTS,
    MIN_MEMBERS,
    STRANGE,
    Candidate,
    Trait,
    densest,
    per_spectrum,
)
from broker.detect.groups.exposures import ONE_EXPOSURE, RICHEST, main_exposure
from broker.detect.groups.window import NO_EXPOSURE, SHORTEST_SPAN, StreamWindow
from broker.spectra.faults import Fault
from broker.support.arrays import Bools, Ints

WEATHER, LEAST_RATE = 8.0, 0.02  # sound exposures have up to this many times the usual rate of a flag, and this more
MOST_RATE = 0.9
LEAST_STREAM_RATE = 0.05
MIN_FLAGGED = 30
NO_FLAG = Fault(0)  # in place of a flag, stands for being strange
NEVER_A_STORM = {NO_FLAG: RICHEST, Fault.NO_SIGNAL: 0.5}  # up to these shares. Surveys put many fibres on blank sky.
ROUTINE = Fault.SPIKE | Fault.SKY_RESIDUAL | Fault.TELLURIC_RESIDUAL | Fault.EXCESS_NOISE
HARMFUL = 0.1  # the share of strange spectra that shows that cleaning has not coped with a routine fault
SMOOTHING = 200  # spectra. A lull about this long ends a stretch.
SPARED_RATE, MOST_SPARED = 0.25, 0.3  # an exposure with under this part of a storm's rate is spared by it
TRIALS = FAULT_TESTS * (len(Fault) + 1)


def storms(window: StreamWindow, centres: Ints, usual_rates: Mapping[Fault, float]) -> Iterator[Candidate]:
    """The storms around some rows, in a window of one survey. Only the flags in `usual_rates` are tested."""
    for flag, usual in usual_rates.items():
        marked = np.asarray(window.faults & flag > 0 if flag else window.p_value <= STRANGE)
        fewest = MIN_FLAGGED if flag else MIN_MEMBERS
        if np.count_nonzero(marked) < fewest:
            continue
        for test in _exposures, _stretches:
            for found in test(window, centres, marked, flag, usual):
                is_storm = len(found.members) >= fewest and found.p_value <= FALSE_GROUPS
                if is_storm and (not flag & ROUTINE or is_harmful(window, window.rows(found.members))):
                    yield found


def is_harmful(window: StreamWindow, rows: Ints) -> bool:
    return bool(np.mean(window.p_value[rows] <= STRANGE) >= HARMFUL)


def _trait(flag: Fault) -> Trait:
    return "flag" if flag else "alerts"


def _highest_sound_rate(flag: Fault, usual: float) -> float:
    return min(max(WEATHER * usual + LEAST_RATE, NEVER_A_STORM.get(flag, 0)), MOST_RATE)


def _chance(count: int, size: int, rate: float, trials: int) -> float:
    return float(per_spectrum(max(bdtrc(count - 1, size, rate), 1e-300), trials))


def _exposures(window: StreamWindow, centres: Ints, marked: Bools, flag: Fault, usual: float) -> Iterator[Candidate]:
    """Each is compared with the reference and with the median of the others, which a few bad ones leave alone."""
    exposures, which, sizes = np.unique(window.exposure, return_inverse=True, return_counts=True)
    counts = np.bincount(which, marked, len(exposures)).astype(int)
    tested = np.isin(exposures, window.exposure[centres]) & (exposures != NO_EXPOSURE) & (counts >= MIN_MEMBERS)
    for n in np.flatnonzero(tested):
        others = np.repeat(counts / sizes, np.where(np.arange(len(sizes)) == n, 0, sizes))
        rate = max(usual, np.median(others)) if len(others) else usual
        p = _chance(counts[n], sizes[n], _highest_sound_rate(flag, rate), TRIALS)
        members, size = window.serial[marked & (which == n)], int(sizes[n])
        yield Candidate(_trait(flag), members, size, float(rate) * size, p, flag=flag, exposure=int(exposures[n]))


def _stretches(window: StreamWindow, centres: Ints, marked: Bools, flag: Fault, usual: float) -> Iterator[Candidate]:
    """Stretches are compared with the reference alone, since a fault may fill the whole window."""
    limit = max(_highest_sound_rate(flag, usual), LEAST_STREAM_RATE)
    for (run,) in find_objects(label(uniform_filter1d(marked * 1.0, SMOOTHING) > limit / 2)[0]):
        rows = densest(run.start + np.flatnonzero(marked[run]), limit)
        if len(rows) < MIN_MEMBERS or rows[0] > centres[-1] or rows[-1] < centres[0]:
            continue
        stretch = slice(rows[0], rows[-1] + 1)
        exposures, which, sizes = np.unique(window.exposure[stretch], return_inverse=True, return_counts=True)
        counts, size = np.bincount(which, marked[stretch]), len(which)
        exposure = main_exposure(window, rows, ONE_EXPOSURE)
        spared = (counts < SPARED_RATE * sizes * len(rows) / size) & (sizes >= MIN_FLAGGED)
        if exposure is None and sizes[spared].sum() > MOST_SPARED * size:
            continue  # Bad exposures arrived mixed with good ones, and each is tested by itself.
        # A short run of strange spectra may be a list of special targets, unless it fills exposure after exposure.
        filled = (counts >= MIN_MEMBERS) & (exposures != NO_EXPOSURE)
        if exposure is not None or 2 * counts[filled].sum() < len(rows):
            size = max(size, min(len(window), SHORTEST_SPAN))
        p = _chance(len(rows), size, limit, TRIALS * len(window))
        yield Candidate(_trait(flag), window.serial[rows], size, usual * size, p, flag=flag, exposure=exposure)
