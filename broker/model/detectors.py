"""The numbers that a model version holds."""

from dataclasses import dataclass

from broker.arrays import Floats
from broker.detect.calibration import Combiner, Tail
from broker.detect.fisher import FisherModel
from broker.detect.misfit import Misfit
from broker.detect.sample import Sample
from broker.detect.statistics import Statistics


@dataclass(frozen=True, eq=False)
class MisfitTest:
    """The misfit model, and all that turns its scan into a p-value."""

    model: Misfit
    statistics: Statistics
    combiner: Combiner
    tail: Tail
    reference: Sample


@dataclass(frozen=True, eq=False)
class Detectors:
    template: Floats  # the training mean, against which partial spectra are scaled
    fisher: FisherModel
    rare_tail: Tail
    partial_tail: Tail  # the same for spectra that lack much of the grid, which often land in other clusters
    misfit: MisfitTest | None  # None where the recipe gives every alert to Eq. 14
