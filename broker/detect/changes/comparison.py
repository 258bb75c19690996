"""How much two epochs of an object differ, by each of a few tests."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from broker.detect.changes.forgiving import directions_of, weights_of
from broker.detect.changes.pair import FEWEST_SHARED, Pair, pair_up
from broker.detect.changes.residual import WINDOWS, Residual, scan_shapes, scan_windows, strongest_step
from broker.detect.changes.shapes import Shapes
from broker.records.epoch import Epoch, EpochHeader
from broker.spectra.classes import GALAXY, QSO, STAR, class_name
from broker.spectra.instruments import survey_name
from broker.spectra.observation import usable_redshift
from broker.support.arrays import Floats

VARIABILITY = {GALAXY: 0.015, STAR: 0.03, QSO: 0.08}
"""The share of its flux by which an ordinary object seems to vary in a window, however well it is measured."""
SHAPE_ALLOWANCE = 0.006
"""The same for the amplitude of a known shape, as a share of the mean flux."""
MOST_STEPS, STEP_SIGMA = 2, 4.5
"""Three arms have two joins. A weaker step is within the reach of noise, and raises no alert."""
LARGEST_FACTOR = 7
"""Between surveys, a greater change in brightness is more likely a unit that is off by ten."""
EXTENDED_BELOW, EXTENDED_TRUST = 0.2, 0.65
"""Below this redshift a quasar's host is wider than a fibre, and gives much of the light. It must triple."""
STARS_BELOW, QUASARS_ABOVE = 0.002, 0.8
"""The redshifts that give an object a class when no pipeline has."""


class Comparison(NamedTuple):
    spectral_class: str
    redshift: float | None
    pair: Pair
    residual: Residual
    windows: Floats
    """The signed significance under each of `WINDOWS`, one a row."""
    possible: list[Shapes]
    """The phenomena that the two could show."""
    statistics: dict[str, float]
    """By the name of the test."""


def compare(earlier: Epoch, later: Epoch, known: Sequence[Shapes]) -> Comparison | None:
    """None if the two cannot be compared."""
    if (pair := pair_up(earlier, later)) is None or 2 * np.count_nonzero(weights := weights_of(pair)) < FEWEST_SHARED:
        return None
    calibrated = earlier.header.flux_calibrated and later.header.flux_calibrated
    redshift = _redshift(earlier.header, later.header)
    spectral_class = _class(earlier.header, later.header, redshift)
    possible = [each for each in known if calibrated and redshift is not None and each.can_show(spectral_class, pair)]
    searched = [(each.test, each.on(pair, redshift or 0)) for each in possible if each.test]
    steps: list[int] = []
    while True:
        residual = Residual.of(pair.difference, weights, directions_of(pair, weights, steps))
        windows, allowed = windows_of(pair, residual, VARIABILITY[spectral_class])
        found = [(test, *scan_shapes(*residual, shapes)) for test, shapes in searched]
        place, step = strongest_step(*residual, pair.common)
        rivals = (abs(each).max() for each in chain([windows], (score / info**0.5 for _, score, info in found)))
        if step < STEP_SIGMA or len(steps) == MOST_STEPS or step < max(rivals):
            break
        steps.append(place)  # A sharp step explains more than anything in the object does, so it is a fault.
        weights[place - 1 : place + 1] = 0
    peaks = abs(allowed).max(axis=1).tolist()
    statistics = {"narrow": max(peaks[:2])} | ({"broad": max(peaks[2:])} if calibrated else {})
    for test, score, information in found:
        chi_squared = score**2 / (information + (SHAPE_ALLOWANCE * information) ** 2)
        statistics[test] = max(math.sqrt(chi_squared.max()), statistics.get(test, 0))
    if spectral_class == QSO and (ratio := pair.brightness_ratio):
        statistics["brightness"] = _brightness_change(pair, residual, ratio) * _trust(earlier, later, ratio, redshift)
    return Comparison(spectral_class, redshift, pair, residual, windows, possible, statistics)


def windows_of(pair: Pair, residual: Residual, variability: float) -> Floats:
    """The tables of `scan_windows`. A window that is under half as wide as a line can be is not tested."""
    tables = scan_windows(*residual, variability * pair.common)
    tables[:, : sum(2 * window.width < pair.line_width for window in WINDOWS)] = 0
    return tables


def _redshift(earlier: EpochHeader, later: EpochHeader) -> float | None:
    """The earlier epoch's is preferred, since a change can mislead a pipeline."""
    given = [
        (bool(each.redshift_warning), order, each.redshift)
        for order, each in enumerate((earlier, later))
        if usable_redshift(each.redshift) is not None
    ]
    return min(given)[2] if given else None


def _class(earlier: EpochHeader, later: EpochHeader, redshift: float | None) -> str:
    """Where pipelines disagree, that of the object that varies more by nature."""
    declared = {class_name(earlier.spectral_class), class_name(later.spectral_class)}
    for name in (QSO, GALAXY, STAR):
        if name in declared:
            return name
    if redshift is None or STARS_BELOW <= redshift <= QUASARS_ABOVE:
        return GALAXY
    return STAR if redshift < STARS_BELOW else QSO


def _trust(earlier: Epoch, later: Epoch, ratio: float, redshift: float | None) -> float:
    """How much a change in brightness counts. Between surveys, it may be a change of unit or of the fibre's size."""
    if survey_name(earlier.header.survey) == survey_name(later.header.survey):
        return 1
    if max(ratio, 1 / ratio) > LARGEST_FACTOR:
        return 0
    return EXTENDED_TRUST if redshift is not None and redshift < EXTENDED_BELOW else 1


def _brightness_change(pair: Pair, residual: Residual, ratio: float) -> float:
    """|ln ratio| over all bins or, if it is greater, over the bluer half, where a quasar changes most.

    It is shrunk for an epoch so faint that the subtraction of the sky decides its brightness.
    """
    blue = slice(len(pair.later) // 2)
    earlier, later = (float(flux[blue] @ residual.weights[blue]) for flux in (pair.earlier, pair.later))
    in_blue = ratio * later / earlier if min(earlier, later) > 0 else ratio
    return max(abs(math.log(ratio)), abs(math.log(in_blue))) / math.hypot(1, 1 / pair.signal)
