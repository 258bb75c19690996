"""The numbers that a model version holds."""

from dataclasses import dataclass

from broker.detect.calibration import Combiner, Tail
from broker.detect.fisher.scores import FisherModel
from broker.detect.groups.sample import Sample
from broker.detect.misfit.scan import Misfit
from broker.detect.misfit.statistics import Statistics
from broker.support.arrays import Floats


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
