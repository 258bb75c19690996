"""Turn scores into p-values, using spectra that the fit did not see."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from broker.arrays import Floats

TAIL_POINTS = 30  # ranks rest on at least this many calibration spectra; a fitted tail takes over above
TAIL_SHARE = 0.05
KNOTS = 400
BULK_QUANTILE = 0.9


@dataclass(frozen=True, eq=False)
class Tail:
    """The share of scores above any value: interpolated ranks, then an exponential tail."""

    scores: Floats  # ascending
    log_shares: Floats
    scale: Floats  # the rise in score that makes the tail e times rarer

    @classmethod
    def fit(cls, scores: Floats, withheld: float = 0) -> Self:
        """A further share of spectra was `withheld` for having alerted: they rank above all of these."""
        alerted = round(withheld * len(scores))
        count = len(scores) + alerted
        ranked = np.sort(scores)[::-1]
        last = max(min(TAIL_POINTS, int(count * 2 * TAIL_SHARE)) - alerted, 2)
        ranks = np.unique(np.geomspace(last, len(scores) - 1, KNOTS).astype(int))[::-1]
        knots, distinct = np.unique(ranked[ranks], return_index=True)
        above = min(3 * last, len(scores) - 1)
        # The mean excess, as it is estimated when the withheld scores are known only to exceed the highest.
        excess = (ranked[:above] - ranked[above]).sum() + alerted * (ranked[0] - ranked[above])
        scale = max(excess / above, 0.1 * float(np.std(scores)), 1e-9)
        return cls(knots, np.log((ranks[distinct] + alerted + 1) / (count + 1)), np.array(scale))

    def log_p(self, scores: Floats) -> Floats:
        """It falls strictly as the score rises, so that there are no ties at either end."""
        inside = np.interp(scores, self.scores, self.log_shares)
        under, over = np.maximum(self.scores[0] - scores, 0), np.maximum(scores - self.scores[-1], 0)
        return np.asarray(inside / (1 + under / self.scale) - over / self.scale)


def combined(log_p: Floats, share: float) -> Floats:
    """A test's p-value on the scale of all together, when it may spend only its share of the alerts (Šidák)."""
    if not share:
        return np.ones(len(log_p))
    p = np.exp(np.maximum(log_p, -60) - np.log1p(np.maximum(-60 - log_p, 0)))  # the far tail shrinks, not underflows
    return np.asarray(-np.expm1(np.log1p(-p) / share))


def conditions(snr: Floats, coverage: Floats) -> Floats:
    """The circumstances, one row for each spectrum, on which an ordinary galaxy's statistics depend."""
    depth, missing = np.log(snr / 10), 1 - coverage
    return np.column_stack([depth, depth**2, missing, missing * depth])


@dataclass(frozen=True, eq=False)
class Combiner:
    """Puts statistics on one scale, given a spectrum's S/N and coverage, and adds up their evidence."""

    snr_range: Floats
    level: Floats  # regression of each log statistic's bulk quantile on the conditions
    scale: Floats
    shift: Floats  # the same for the combined score

    @classmethod
    def fit(cls, statistics: Floats, snr: Floats, coverage: Floats) -> Self:
        snr_range = np.quantile(snr, [0.005, 0.995])
        design = _design(snr, coverage, snr_range)
        logs = _log(statistics)
        level = np.column_stack([_quantile_regression(design, column, BULK_QUANTILE) for column in logs.T])
        excess = np.sort(logs - design @ level, axis=0)[-max(int(TAIL_SHARE * len(logs)), 5) :]
        scale = np.maximum((excess[1:] - excess[0]).mean(axis=0), 0.02)
        unshifted = cls(snr_range, level, scale, np.zeros(design.shape[1]))
        shift = _quantile_regression(design, unshifted.score(statistics, snr, coverage), 1 - TAIL_SHARE)
        return cls(snr_range, level, scale, shift)

    def surprise(self, statistics: Floats, snr: Floats, coverage: Floats) -> Floats:
        """Each statistic as about −ln of its own tail probability, up to a constant."""
        design = _design(snr, coverage, self.snr_range)[:, :, None]
        return np.asarray((_log(statistics) - (design * self.level).sum(axis=1)) / self.scale)

    def score(self, statistics: Floats, snr: Floats, coverage: Floats) -> Floats:
        total = np.logaddexp.reduce(self.surprise(statistics, snr, coverage), axis=1)
        return np.asarray(total - (_design(snr, coverage, self.snr_range) * self.shift).sum(axis=1))


def _log(statistics: Floats) -> Floats:
    return np.log(np.maximum(statistics, 0.1, dtype=np.float64))


def _design(snr: Floats, coverage: Floats, snr_range: Floats) -> Floats:
    return np.column_stack([np.ones(len(snr)), conditions(snr.clip(*snr_range), coverage)])


def _quantile_regression(design: Floats, values: Floats, quantile: float) -> Floats:
    """By iteratively reweighted least squares, with a light ridge on the slopes for small samples."""
    ridge = np.diag([0.0] + [5.0] * (design.shape[1] - 1)) / max(np.std(values), 1e-3)
    residual = values - np.quantile(values, quantile)
    for _ in range(40):
        weights = np.where(residual > 0, quantile, 1 - quantile) / np.maximum(abs(residual), 1e-3)
        slopes = np.linalg.solve((design.T * weights) @ design + 0.1 * ridge, (design.T * weights) @ values)
        residual = values - design @ slopes
    return np.asarray(slopes)
