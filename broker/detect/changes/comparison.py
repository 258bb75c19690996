"""How much two epochs of an object differ, by each of a few tests."""

import math
from typing import NamedTuple

import numpy as np

from broker.detect.changes.pair import FEWEST_SHARED, Pair, pair_up
from broker.detect.changes.residual import MOST_STEPS, Residual, residual_of
from broker.detect.changes.scans import NARROW, scan_shapes, scan_windows, strongest_step
from broker.detect.changes.shapes import Placed, Shape, Shapes
from broker.records.epoch import Epoch, EpochHeader
from broker.spectra.classes import GALAXY, QSO, STAR, class_name
from broker.spectra.instruments import survey_name
from broker.spectra.preprocess import REDSHIFTS
from broker.support.arrays import Floats

VARIABILITY = {GALAXY: 0.015, STAR: 0.03, QSO: 0.08}
"""The share of its flux by which an ordinary object seems to vary in a window, however well it is measured."""
SHAPE_ALLOWANCE = 0.006
"""The same for the amplitude of a known shape, as a share of the mean flux."""
STEP_SIGMA = 4.5
LARGEST_FACTOR = 7
EXTENDED_BELOW, EXTENDED_TRUST = 0.2, 0.65
"""Below this redshift a quasar's host is wider than a fibre, and gives much of the light."""
STARS_BELOW, QUASARS_ABOVE = 0.002, 0.8
"""The redshifts that give an object a class when no pipeline has."""


class Search(NamedTuple):
    """How well each of some known shapes fits."""

    shapes: list[Shape]
    placed: Placed
    amplitude: Floats
    significance: Floats
    """Signed."""
    statistic: float


class Comparison(NamedTuple):
    spectral_class: str
    redshift: float | None
    pair: Pair
    residual: Residual
    windows: Floats
    """The rows of `scan_windows`."""
    searches: dict[str, Search]
    statistics: dict[str, float]
    """By the name of the test."""


def compare(earlier: Epoch, later: Epoch, shapes: Shapes) -> Comparison | None:
    """None if the two cannot be compared."""
    if (pair := pair_up(earlier, later)) is None:
        return None
    calibrated = earlier.header.flux_calibrated and later.header.flux_calibrated
    redshift = _redshift(earlier.header, later.header)
    spectral_class = _class(earlier.header, later.header, redshift)
    steps: list[int] = []
    while True:
        residual = residual_of(pair, np.array(steps, np.int64))
        if 2 * np.count_nonzero(residual.weight) < FEWEST_SHARED:  # Most of them were masked as faults.
            return None
        windows = scan_windows(*residual, pair.common, VARIABILITY[spectral_class])
        searches = _searches(pair, residual, shapes, spectral_class, redshift) if calibrated else {}
        place, step = strongest_step(*residual, pair.common)
        if step < STEP_SIGMA or len(steps) == MOST_STEPS or step < _strongest(windows, searches):
            break
        steps.append(place)  # A sharp step explains more than anything in the object does, so it is a fault.
    narrow, significance = np.searchsorted(windows[1], NARROW, side="right"), abs(windows[3])
    statistics = {"narrow": float(significance[:narrow].max()), "broad": float(significance[narrow:].max())}
    statistics |= {name: search.statistic for name, search in searches.items()}
    if not calibrated:
        del statistics["broad"]
    if spectral_class == QSO and (ratio := pair.brightness_ratio):
        statistics["brightness"] = _brightness_change(pair, residual, ratio) * _trust(earlier, later, ratio, redshift)
    return Comparison(spectral_class, redshift, pair, residual, windows, searches, statistics)


def _redshift(earlier: EpochHeader, later: EpochHeader) -> float | None:
    """The earlier epoch's is preferred, since a change can mislead a pipeline."""
    given = [
        (bool(each.redshift_warning), order, each.redshift)
        for order, each in enumerate((earlier, later))
        if each.redshift is not None and REDSHIFTS[0] <= each.redshift <= REDSHIFTS[1]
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


def _searches(
    pair: Pair, residual: Residual, shapes: Shapes, spectral_class: str, redshift: float | None
) -> dict[str, Search]:
    if redshift is None or spectral_class == STAR:
        return {}
    place = pair.first, len(pair.later), redshift
    searches = {"lines": _search(residual, shapes.lines, shapes.lines_at(*place))}
    if spectral_class == GALAXY and shapes.supernovae:
        searches["supernova"] = _search(residual, shapes.supernovae, shapes.supernovae_at(*place))
    return searches


def _search(residual: Residual, shapes: list[Shape], placed: Placed) -> Search:
    found = scan_shapes(*residual, *placed, SHAPE_ALLOWANCE)
    return Search(shapes, placed, found[0], found[1], float(abs(found[2]).max()))


def _strongest(windows: Floats, searches: dict[str, Search]) -> float:
    return max(float(abs(row).max()) for row in (windows[2], *(each.significance for each in searches.values())))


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
    earlier, later = (float(flux[blue] @ residual.weight[blue]) for flux in (pair.earlier, pair.later))
    in_blue = ratio * later / earlier if min(earlier, later) > 0 else ratio
    return max(abs(math.log(ratio)), abs(math.log(in_blue))) / math.hypot(1, 1 / pair.signal)
