"""Turn scores into p-values, using spectra that the fit did not see."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from broker.support.arrays import Bools, Floats

TAIL_POINTS = 20  # ranks rest on at least this many calibration spectra; a fitted tail takes over above
TAIL_SHARE = 0.06  # where a statistic's tail begins: high enough to matter, low enough to regress on few spectra
BULK_SHARE = 0.25  # where it begins for finding oddities, which are far fewer
LEAST_ROOT_SCALE = 0.04  # what noise alone gives the root of the highest of many σ
TAIL_INDEX = 0.05  # a little heavier than exponential: few points cannot fit it, and real tails are never lighter
KNOTS = 400  # ranks stored, evenly spaced in ln p
FEWEST_POINTS = 5  # from which to judge a statistic's tail
LEAST_SCALE = 0.1  # of the scores' spread, in case the few highest happen to be alike
USUAL_GROWTH, GROWTH_DOUBT = 0.45, 0.15  # tails widen as about this power of S/N, since less of what they hold is noise
ALL_NOISE = 2.5  # the S/N below which they are as narrow as they get
RIDGE = 0.5  # about ten spectra's worth of doubt in each slope
MOST_REGRESSED = 5_000  # rows, to find the bulk
REWEIGHTINGS = 60  # quantile regression converges slowly, and each step is cheap


@dataclass(frozen=True, eq=False)
class Tail:
    """The share of scores above any value: interpolated ranks, then a generalised Pareto tail."""

    scores: Floats  # ascending
    log_shares: Floats
    scale: Floats  # the rise in score that makes the tail e times rarer

    @classmethod
    def fit(cls, scores: Floats, withheld: float = 0, *, least_scale: float = 1e-9) -> Self:
        """A further share of spectra was `withheld` for having alerted: they rank above all of these."""
        alerted = round(withheld * len(scores))
        count = len(scores) + alerted
        ranked = np.sort(scores)[::-1]
        last = max(min(TAIL_POINTS, count // 10) - alerted, 2)
        ranks = np.unique(np.geomspace(last, len(scores) - 1, KNOTS).astype(int))[::-1]
        knots, distinct = np.unique(ranked[ranks], return_index=True)
        above = min(3 * last, len(scores) - 1)
        usual = (ranked[above // 2] - ranked[above]) / np.log(2)  # A few real finds must not stretch the tail.
        ranked = np.minimum(ranked, max(ranked[above] + np.log(2 * above) * usual, knots[-1]))
        # The mean excess, as it is estimated when the withheld scores are known only to exceed the highest.
        excess = (ranked[:above] - ranked[above]).sum() + alerted * (ranked[0] - ranked[above])
        scale = max(excess / above, LEAST_SCALE * float(np.std(scores)), least_scale)
        return cls(knots, np.log((ranks[distinct] + alerted + 1) / (count + 1)), np.array(scale))

    def draws(self, count: int) -> Floats:
        """So many scores, spread as this tail says."""
        far = self.scores[-1] + self.scale * np.geomspace(0.01, 100)
        scores = np.concatenate([self.scores, far])
        return np.asarray(np.interp(-np.log((np.arange(count) + 0.5) / count), -self.log_p(scores), scores))

    def log_p(self, scores: Floats) -> Floats:
        """It falls strictly as the score rises, so that there are no ties at either end."""
        inside = np.interp(scores, self.scores, self.log_shares)
        under, over = np.maximum(self.scores[0] - scores, 0), np.maximum(scores - self.scores[-1], 0)
        return np.asarray(inside / (1 + under / self.scale) - np.log1p(TAIL_INDEX * over / self.scale) / TAIL_INDEX)


def combined(log_p: Floats, share: float) -> Floats:
    """A test's p-value on the scale of all together, when it may spend only its share of the alerts (Šidák)."""
    if not share:
        return np.ones(len(log_p))
    return np.asarray(-np.expm1(np.log1p(-np.exp(log_p)) / share))


@dataclass(frozen=True, eq=False)
class Combiner:
    """Puts statistics on one scale, given the conditions of each spectrum, and adds up their evidence."""

    limits: Floats  # the lowest and highest of each condition in calibration; nothing is extrapolated beyond
    level: Floats  # the regression on the conditions of where each statistic's tail begins
    scale: Floats  # each tail's mean excess
    log_shares: Floats
    growth: Floats  # the power of S/N as which each tail widens
    shift: Floats  # the same regression for the combined score

    @classmethod
    def fit(cls, statistics: Floats, conditions: Floats, depends_on: Bools, shares: Floats) -> Self:
        """`depends_on` says which conditions each statistic is regressed on, and `shares` how to split the alerts."""
        limits = _limits(conditions)
        design, roots = _design(conditions, limits), _root(statistics)
        terms = np.column_stack([np.ones(len(depends_on), bool), depends_on, depends_on])
        level = np.column_stack(
            [_quantile_regression(design * on, y, TAIL_SHARE) for y, on in zip(roots.T, terms, strict=True)]
        )
        growth = _growth(roots - design @ level, conditions, limits)
        scale = _mean_excess((roots - design @ level) / _widening(conditions, limits, growth), roots)
        unshifted = cls(limits, level, scale, np.log(shares), growth, np.zeros(design.shape[1]))
        shift = _quantile_regression(design * terms.all(axis=0), unshifted.score(statistics, conditions), TAIL_SHARE)
        return replace(unshifted, shift=shift)

    def adapted(self, statistics: Floats, conditions: Floats) -> Self:
        """To too few spectra to fit the conditions. Each level moves to theirs, and each scale half of the way."""
        roots, level = _root(statistics), self.level.copy()
        excess = roots - _design(conditions, self.limits) @ level
        level[0] += (start := np.quantile(excess, 1 - TAIL_SHARE, axis=0))
        scale = _mean_excess((excess - start) / _widening(conditions, self.limits, self.growth), roots)
        return replace(self, level=level, scale=np.sqrt(scale * self.scale), shift=np.zeros_like(self.shift))

    def surprise(self, statistics: Floats, conditions: Floats) -> Floats:
        """Each statistic as about −ln of its own tail probability over its share, up to a constant."""
        level = (_design(conditions, self.limits)[:, :, None] * self.level).sum(axis=1)
        widening = _widening(conditions, self.limits, self.growth)
        return np.asarray((_root(statistics) - level) / self.scale / widening + self.log_shares)

    def score(self, statistics: Floats, conditions: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # A spectrum that is masked away has NaN statistics, and gets no score.
            total = np.logaddexp.reduce(self.surprise(statistics, conditions), axis=1)
        return np.asarray(total - (_design(conditions, self.limits) * self.shift).sum(axis=1))


def excess_over_the_bulk(statistics: Floats, conditions: Floats) -> Floats:
    """How far each statistic lies above the level that a quarter exceed in those conditions."""
    limits, some = _limits(conditions), slice(None, None, -(-len(statistics) // MOST_REGRESSED))
    design, roots = _design(conditions, limits), _root(statistics)
    excess = roots - design @ np.column_stack(
        [_quantile_regression(design[some], y, BULK_SHARE) for y in roots[some].T]
    )
    return np.asarray(excess / _widening(conditions, limits, _growth(excess, conditions, limits)))


def beyond_the_bulk(excess: Floats, p_value: float) -> Bools:
    """Which rows have an excess so extreme that under this share would, were all like the bulk.

    Each tail is drawn out from where a quarter and a sixteenth exceed it. Many oddities would stretch even that, so it
    is drawn again without the plainest of them.
    """
    log_p = np.zeros(len(excess))
    for _ in range(3):
        start, middle = np.quantile(excess[log_p > np.log(p_value)], [1 - BULK_SHARE, 1 - BULK_SHARE / 4], axis=0)
        furthest = ((excess - start) / np.maximum((middle - start) / np.log(4), LEAST_ROOT_SCALE)).max(axis=1).clip(0)
        log_p = np.log(BULK_SHARE * excess.shape[1]) - np.log1p(TAIL_INDEX * furthest) / TAIL_INDEX
    return np.asarray(log_p < np.log(p_value))


def _root(statistics: Floats) -> Floats:
    """On this scale the statistics' tails are about exponential."""
    return np.sqrt(np.maximum(statistics, 0, dtype=np.float64))


def _mean_excess(excess: Floats, roots: Floats) -> Floats:
    highest = np.sort(excess, axis=0)[-max(int(TAIL_SHARE * len(roots)), FEWEST_POINTS) :]
    return np.asarray(np.maximum((highest[1:] - highest[0]).mean(axis=0), LEAST_SCALE * roots.std(axis=0) + 1e-3))


def _limits(conditions: Floats) -> Floats:
    limits = np.quantile(conditions, [0.005, 0.995], axis=0)
    limits[0, 0] = min(max(limits[0, 0], np.log(ALL_NOISE)), np.median(conditions[:, 0]))
    return np.asarray(limits)


def _growth(excess: Floats, conditions: Floats, limits: Floats) -> Floats:
    """For each statistic, the slope of the logarithm of its excesses against ln S/N. Few give the usual one."""
    over = excess > 0
    depth = np.log(_widening(conditions, limits, np.ones(1)))
    depth = (depth - (depth * over).sum(axis=0) / over.sum(axis=0).clip(1)) * over
    prior = np.pi**2 / 6 / GROWTH_DOUBT**2  # The first factor is the variance of an exponential's logarithm.
    score = (depth * np.log(excess.clip(1e-3))).sum(axis=0) + prior * USUAL_GROWTH
    return np.asarray((score / ((depth**2).sum(axis=0) + prior)).clip(0))


def _widening(conditions: Floats, limits: Floats, growth: Floats) -> Floats:
    """Each row's tails beside those at a middling S/N. The first condition is ln S/N."""
    return np.asarray(np.exp(growth * (conditions[:, :1].clip(*limits[:, 0]) - limits[:, 0].mean())))


def _design(conditions: Floats, limits: Floats) -> Floats:
    """A constant, each condition from −1 to 1, and the product of each with the first."""
    low, high = limits
    scaled = (2 * conditions.clip(low, high) - low - high) / (high - low + 1e-9)
    return np.column_stack([np.ones(len(scaled)), scaled, scaled * scaled[:, :1]])


def _quantile_regression(design: Floats, values: Floats, share: float) -> Floats:
    """For the value that a share exceed, by reweighted least squares. A light ridge steadies small samples."""
    spread = max(float(np.std(values)), 1e-3)
    ridge = np.diag([0.0] + [RIDGE / spread] * (design.shape[1] - 1))
    residual: Floats = values - np.quantile(values, 1 - share)
    for _ in range(REWEIGHTINGS):
        weighted = design.T * np.where(residual > 0, 1 - share, share) / np.maximum(abs(residual), spread / 50)
        slopes = np.linalg.solve(weighted @ design + ridge, weighted @ values)
        residual = values - design @ slopes
    return np.asarray(slopes)
