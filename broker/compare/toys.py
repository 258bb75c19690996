"""The toy problems of the paper's section 5.1: a tight group of novelties inside a standard Gaussian."""

from typing import NamedTuple

import numpy as np

from broker.support.arrays import Bools, Floats

# The paper writes N(2.5, 10⁻⁵), read here as a standard deviation.
NOVELTY_SIGMA = 1e-5


class Toy(NamedTuple):
    name: str
    ordinary: int
    novelties: int
    centre: tuple[float, ...]

    def draw(self, seed: int) -> tuple[Floats, Bools]:
        """The points, and which of them are novel."""
        rng, dimensions = np.random.default_rng(seed), len(self.centre)
        ordinary = rng.standard_normal((self.ordinary, dimensions))
        X = np.concatenate([ordinary, rng.normal(self.centre, NOVELTY_SIGMA, (self.novelties, dimensions))])
        return X, np.arange(len(X)) >= self.ordinary


TOYS = (Toy("1-D", 10_000, 100, (2.5,)), Toy("2-D", 100_000, 5_000, (2.5, 1.4)))


def point_biserial(scores: Floats, novel: Bools) -> float:
    """r_pb: 1 if the novelties alone score high, 0 if the scores say nothing of them."""
    return float(np.corrcoef(scores, novel)[0, 1])
