"""The paper's Table 1 and Figures 1 to 3, measured afresh."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from broker.compare import methods
from broker.compare.toys import TOYS, Toy, point_biserial
from broker.detect.fisher.estimator import FisherDetector
from broker.detect.fisher.scores import FisherScores
from broker.support.arrays import Bools, Floats
from broker.support.parallel import map_in_order

# The paper's Table 1: each method with its r_pb in 1-D and in 2-D.
OTHERS = {
    "Local outlier factor": (methods.local_outlier_factor, (-0.0004, -0.0006)),
    "k-NN": (methods.nearest_neighbours, (-0.0140, -0.1517)),
    "Isolation forest": (methods.isolation_forest, (0.3478, 0.3365)),
    "Unsupervised random forest": (methods.unsupervised_forest, (0.0193, -0.9392)),
}
PUBLISHED_FISHER = (0.9835, 0.9684)
TABLE_COMPONENTS = 100
SWEEP = (1, 2, 3, 5, 10, 20, 50, TABLE_COMPONENTS, 200)
DRAWS = 5


class Cell(NamedTuple):
    published: float
    ours: list[float]  # one for each draw


class Trial(NamedTuple):
    """One mixture on one draw."""

    scores: FisherScores
    fisher: float  # r_pb of Eq. 13
    improbability: float  # r_pb of −log p


@dataclass(frozen=True)
class ToyStudy:
    """One toy problem's results. All but the table are from its first draw."""

    toy: Toy
    points: Floats
    novel: Bools
    table: dict[str, Cell]
    sweep: dict[int, Trial]


def study_toys(seed: int, tell: Callable[[str], None]) -> list[ToyStudy]:
    studies, seeds = [], range(seed, seed + DRAWS)
    for column, toy in enumerate(TOYS):
        tell(f"Running the {toy.name} toy problem.")
        tasks = [(size, seed) for size in SWEEP] + [(TABLE_COMPONENTS, other) for other in seeds[1:]]
        tasks.sort(reverse=True)  # the slowest first, so that the cores finish together
        fits = dict(zip(tasks, map_in_order(partial(_fit, toy), tasks), strict=True))
        others = list(map_in_order(partial(_others, toy), seeds))
        table = {name: Cell(paper[column], [draw[name] for draw in others]) for name, (_, paper) in OTHERS.items()}
        table["Eq. 13"] = Cell(PUBLISHED_FISHER[column], [fits[TABLE_COMPONENTS, draw].fisher for draw in seeds])
        studies.append(ToyStudy(toy, *toy.draw(seed), table, {size: fits[size, seed] for size in SWEEP}))
    return studies


def _fit(toy: Toy, task: tuple[int, int]) -> Trial:
    size, seed = task
    X, novel = toy.draw(seed)
    scores = FisherDetector(size, random_state=seed).fit(X).scores(X)
    return Trial(scores, point_biserial(scores.score, novel), point_biserial(-scores.log_probability, novel))


def _others(toy: Toy, seed: int) -> dict[str, float]:
    X, novel = toy.draw(seed)
    return {name: point_biserial(method(X, seed)(X), novel) for name, (method, _) in OTHERS.items()}
