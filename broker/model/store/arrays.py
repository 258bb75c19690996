"""The arrays of model format 2, by name. A change to this table is a new format, and needs a migration.

A population's arrays are stored under its name, as in `sdss-galaxy/mixture.means`. Whatever follows from them and from
the manifest, such as the masks around known lines, is not stored.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from broker.detect.calibration import Combiner, Tail
from broker.detect.fisher.scores import FisherModel
from broker.detect.groups.sample import Sample
from broker.detect.misfit.basis import Basis
from broker.detect.misfit.scan import Misfit
from broker.detect.misfit.split import Splitter
from broker.detect.misfit.windows import Slack
from broker.model.manifest import PopulationSummary
from broker.model.novelty_tests import MisfitTest, RareTest
from broker.model.population import Population
from broker.model.recipe import Recipe

Arrays = Mapping[str, NDArray[Any]]

MEMBERS: dict[type, tuple[str, ...]] = {
    FisherModel: ("weights", "means", "variances", "score_mean", "score_std"),
    Tail: ("scores", "log_shares", "scale"),
    Combiner: ("limits", "level", "scale", "log_shares", "shift"),
    Basis: ("mean", "vectors"),
    Slack: ("base", "rise"),
    Sample: ("embedding", "residual_pixel", "residual_strength", "redshift", "snr", "coverage", "cluster", "faults"),
}
"""The arrays of each kind of part. `to_arrays` names the parts."""


def to_arrays(population: Population) -> Arrays:
    arrays = {"template": population.template}
    rare = population.rare_test
    parts: dict[str, object] = {"mixture": population.fisher, "rare.tail": rare.tail, "rare.partial": rare.partial_tail}
    if misfit := population.misfit:
        arrays["continuum_scatter"] = misfit.shape_scatter
        parts |= {"line_basis": misfit.lines, "continuum_basis": misfit.shape, "reference": population.reference}
        parts |= {"slack.narrow": misfit.narrow, "slack.medium": misfit.medium, "slack.broad": misfit.broad}
    for test in population.misfit_tests:
        parts |= {f"tests.{test.summary.name}.combiner": test.combiner, f"tests.{test.summary.name}.tail": test.tail}
    for name, part in parts.items():
        arrays |= {f"{name}.{member}": getattr(part, member) for member in MEMBERS[type(part)]}
    return {f"{population.name}/{name}": array for name, array in arrays.items()}


def from_arrays(summary: PopulationSummary, recipe: Recipe, arrays: Arrays) -> Population:
    def part(kind: type, name: str) -> Any:
        return kind(**{member: arrays[f"{summary.name}/{name}.{member}"] for member in MEMBERS[kind]})

    template, fisher = arrays[f"{summary.name}/template"], part(FisherModel, "mixture")
    printed = recipe.rare_score == "printed"
    rare = RareTest(recipe.rare_share, printed, part(Tail, "rare.tail"), part(Tail, "rare.partial"))
    if not summary.misfit_tests:
        return Population(summary, recipe, template, fisher, rare)
    misfit = Misfit(
        split=Splitter.on(summary.grid, summary.lines, template),
        lines=part(Basis, "line_basis"),
        shape=part(Basis, "continuum_basis"),
        shape_scatter=arrays[f"{summary.name}/continuum_scatter"],
        narrow=part(Slack, "slack.narrow"),
        medium=part(Slack, "slack.medium"),
        broad=part(Slack, "slack.broad"),
    )
    tests = tuple(
        MisfitTest(test, part(Combiner, f"tests.{test.name}.combiner"), part(Tail, f"tests.{test.name}.tail"))
        for test in summary.misfit_tests
    )
    return Population(summary, recipe, template, fisher, rare, misfit, tests, part(Sample, "reference"))
