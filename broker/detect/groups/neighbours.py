"""Do many spectra of the window lie closer to each other than to the reference?

A region reaches from a centre out to one of its nearest reference spectra. If the stream is like the reference, the
number of window spectra inside has a known distribution, whatever the population looks like.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from broker.detect.groups.candidate import (
    FALSE_GROUPS,
    MIN_MEMBERS,
    MOST_CANDIDATES,
    Candidate,
    SharedDeparture,
    Trait,
    merit,
    per_spectrum,
)
from broker.detect.groups.excess import excess_p
from broker.detect.groups.sample import Sample
from broker.detect.groups.window import StreamWindow
from broker.records.embedding import PROFILE, TYPE
from broker.spectra.grid import Grid
from broker.support.arrays import Bools, Floats, Ints

RANKS = np.array([0, 0, 2, 6, 15])  # each region that is tried reaches towards this reference spectrum, by nearness
RING = 20  # reference spectra beyond a region that show how common its surroundings have become
RING_NOISE = 1.6  # the ring's count rests on few reference spectra, and holds a group's outskirts too
PROFILE_CENTRES = 0.05  # the share of spectra, those of the largest residual, that a profile group is sought around
TYPE_CENTRES = 8
REFINEMENTS, REFINED_ON = 3, 12
PROFILE_KNEE = 1.5  # σ. Profiles stronger than this are compared by their direction alone.
MOST_DEPARTURES = 3
LEAST_DEPARTURE = 2.5  # σ, in a profile group's typical member. Ordinary spectra often share a fainter pattern.

Space = Callable[[Sample], Floats]


def types(sample: Sample) -> Floats:
    return np.ascontiguousarray(sample.embedding[:, TYPE])


def profiles(sample: Sample) -> Floats:
    profile = sample.embedding[:, PROFILE]
    return np.asarray(profile / np.sqrt(_squares(profile) + profile.shape[1] * PROFILE_KNEE**2)[:, None])


def distances(centres: Floats, points: Floats) -> Floats:
    """Squared, of shape (centres, points), in one matrix product."""
    left = np.column_stack([-2 * centres, _squares(centres), np.ones(len(centres), centres.dtype)])
    return np.asarray(left @ np.column_stack([points, np.ones(len(points), points.dtype), _squares(points)]).T)


def _squares(points: Floats) -> Floats:
    return np.asarray(np.einsum("nj,nj->n", points, points))


class Neighbours(ABC):
    """The test in one space."""

    trait: Trait
    space: Space
    reach: Floats  # each region's radius, as a share of the distance to its reference spectrum

    def __init__(self, reference: Sample, grid: Grid) -> None:
        self._grid, self._reference = grid, self.space(reference)

    @abstractmethod
    def centres(self, points: Floats, rows: Ints) -> tuple[Ints, Floats, float]:
        """The rows to test around, the centre of each test, and how many tests that makes for each row given."""

    def departures(self, members: Sample) -> tuple[SharedDeparture, ...]:
        return ()

    def is_visible(self, candidate: Candidate) -> bool:
        """Whether what the members share is large enough to be worth a look."""
        return True

    def __call__(self, window: StreamWindow, rows: Ints) -> Iterator[Candidate]:
        points, spans = self.space(window), np.array(window.spans)
        rows, centres, trials = self.centres(points, rows)
        ranks = np.minimum([RANKS, RANKS + RING], len(self._reference) - 1)
        nearest = np.partition(distances(centres, self._reference), ranks.max())[:, : ranks.max() + 1]
        # Spectra vary in at least two dimensions, so a region cut to a share r of its radius keeps at most r² of them.
        odds, found = spans / len(self._reference) * self.reach[:, None] ** 2, []
        expected = (ranks[0, :, None] + 1) * odds
        for row, centre, apart, radii in zip(
            rows, centres, distances(centres, points), np.sort(nearest)[:, ranks] * self.reach**2, strict=True
        ):
            near = np.flatnonzero(apart < radii.max())
            near = near[near != row]  # The centre was chosen, so it is no evidence.
            # Counts are indexed by rank and span.
            count, wider = (apart[near] < radii[..., None]) * 1 @ (near[:, None] >= len(window) - spans)
            ring = (wider - count) / (RING * odds * RING_NOISE)
            chance = partial(_chance, count, ranks[0, :, None], odds, ring, trials * count.size)
            if (p := chance(1)).min() <= FALSE_GROUPS:
                rank, span = np.unravel_index(np.where(p <= FALSE_GROUPS, merit(count, expected), -1).argmax(), p.shape)
                members = np.flatnonzero(apart < radii[0, rank])
                members = members[members >= len(window) - spans[span]]
                candidate = Candidate(
                    self.trait,
                    window.serial[members[np.argsort(apart[members], kind="stable")]],
                    int(spans[span]),
                    float(expected[rank, span]),
                    float(p.min()),
                    partial(self._within, centre, radii[0, rank]),
                    chance,
                    self.departures(window[members]),
                )
                if self.is_visible(candidate):
                    found.append(candidate)
        yield from sorted(found, key=lambda candidate: -candidate.merit)[:MOST_CANDIDATES]

    def _refined(self, centres: Floats, points: Floats, apart: Callable[[Floats, Floats], Floats]) -> Floats:
        """One spectrum is a noisy centre, so each moves to the mean of its neighbours.

        Neighbours from the window and from the reference count alike, which keeps the test fair.
        """
        pooled = np.concatenate([points, self._reference])
        for _ in range(REFINEMENTS):
            centres = pooled[np.argpartition(apart(centres, pooled), REFINED_ON)[:, :REFINED_ON]].mean(axis=1)
        return centres

    def _within(self, centre: Floats, radius: float, sample: Sample) -> Bools:
        return np.asarray(distances(centre[None], self.space(sample))[0] < radius)


def _chance(count: Ints, inside: Ints, odds: Floats, ring: Floats, trials: float, commoner: float) -> Floats:
    """The p-value of each region. It must stand out from the ring around it too, or it is part of a wider change."""
    odds = odds * np.maximum(ring, commoner)
    plain = (count + 1 >= MIN_MEMBERS) & (merit(count, (inside + 1) * odds) > 0)
    return np.where(plain, per_spectrum(excess_p(count, inside, odds), trials), 1)


class Profiles(Neighbours):
    """Spectra that depart from the model in the same broad way, as supernova hosts do."""

    trait, space, reach = "profile", staticmethod(profiles), np.array([0.8, 1, 1, 1, 1])

    def centres(self, points: Floats, rows: Ints) -> tuple[Ints, Floats, float]:
        chosen = rows[np.argsort(-_squares(points[rows]))[: int(np.ceil(PROFILE_CENTRES * len(rows)))]]
        centres = self._refined(points[chosen], points, lambda centres, pooled: -centres @ pooled.T)
        return chosen, centres / np.sqrt(_squares(centres) + 1e-9)[:, None], len(chosen) / len(rows)

    def is_visible(self, candidate: Candidate) -> bool:
        return any(abs(each.strength) >= LEAST_DEPARTURE for each in candidate.departures)

    def departures(self, members: Sample) -> tuple[SharedDeparture, ...]:
        """The bins in which the typical member departs most."""
        typical = np.median(members.embedding[:, PROFILE], axis=0)
        width, height = self._grid.size / len(typical), np.pad(abs(typical), 1)
        peaks = np.flatnonzero((height[1:-1] >= height[:-2]) & (height[1:-1] > height[2:]))
        highest = sorted(peaks[abs(typical[peaks]) >= height.max() / 2], key=lambda b: -abs(typical[b]))
        return tuple(SharedDeparture(b * width, (b + 1) * width, float(typical[b])) for b in highest[:MOST_DEPARTURES])


class Types(Neighbours):
    """The paper's kind of group: spectra that the model explains, but which are too much alike."""

    # Ordinary galaxies cluster by type, field by field. Only a knot far tighter than that is news.
    trait, space, reach = "type", staticmethod(types), np.array([0.3, 0.5, 0.5, 0.5, 0.5])

    def centres(self, points: Floats, rows: Ints) -> tuple[Ints, Floats, float]:
        """The rows with the most window spectra nearer than any of the reference. Choosing them tries every row."""
        nearest = distances(points[rows], self._reference).min(axis=1, keepdims=True)
        crowds = np.count_nonzero(distances(points[rows], points) < nearest, axis=1)
        chosen = rows[np.argsort(-crowds, kind="stable")[:TYPE_CENTRES]]
        return chosen, self._refined(points[chosen], points, distances), 1
