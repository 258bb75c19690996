"""Whether what a group shares moves with its members' redshifts. A fault of the instrument does not."""

import numpy as np

from broker.detect.groups.candidate import STRANGE, Candidate
from broker.detect.groups.neighbours import profiles
from broker.detect.groups.sample import Sample
from broker.detect.groups.window import StreamWindow
from broker.records.embedding import PROFILE_BINS
from broker.spectra.grid import Grid
from broker.spectra.lines import LIGHT_KM_S
from broker.support.arrays import Floats

CLUSTER_KM_S = 2_500  # the interquartile range of velocities in the richest clusters
MOVES, MOVES_SURELY = 0.4, 3.0  # the share of a fixed feature's drift that must show, and that in units of its error


def shifts(sample: Sample, grid: Grid) -> Floats:
    """Pixels from the rest frame to the observed frame."""
    return np.asarray(np.log10(1 + sample.redshift) / grid.step)


def needs_redshift(candidate: Candidate, members: Sample, grid: Grid) -> bool:
    """Whether the members' redshifts differ by more than the width of a feature that they share at rest."""
    spread = np.ptp(np.quantile(shifts(members, grid), [0.2, 0.8]))
    return not candidate.observed_frame and any(spread > each.last - each.first for each in candidate.departures)


def in_true_frame(candidate: Candidate, members: Sample, grid: Grid) -> Candidate:
    """The candidate, moved to the observed frame if that is where its members are alike.

    At similar redshifts a broad fault looks alike at rest too, but there it drifts blueward as the redshift rises.
    """
    if candidate.trait not in ("profile", "broad") or candidate.observed_frame:
        return candidate
    shapes, shift = profiles(members), shifts(members, grid)
    slope = np.gradient(shapes.mean(axis=0)) * PROFILE_BINS / grid.size
    blueward = shapes @ slope / (slope @ slope + 1e-20)
    y, x = (each - each.mean() for each in (blueward, shift.clip(*np.quantile(shift, [0.1, 0.9]))))
    if x @ y <= max(MOVES * (x @ x), MOVES_SURELY * np.sqrt((x @ x) * (y @ y) / len(members))):
        return candidate
    usual = float(np.median(shift))
    moved = tuple(each._replace(first=each.first + usual, last=each.last + usual) for each in candidate.departures)
    return candidate._replace(observed_frame=True, departures=moved)


def is_galaxy_cluster(members: StreamWindow) -> bool:
    """Whether spectra from one field are ordinary galaxies at one distance, which are alike for good reasons."""
    spread = LIGHT_KM_S * np.ptp(np.quantile(np.log1p(members.redshift), [0.25, 0.75]))
    return bool(spread < CLUSTER_KM_S and np.mean(members.p_value <= STRANGE) < 0.5)
