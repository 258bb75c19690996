"""The arrays of model format 3, by name. A change to this table is a new format, and needs a migration.

A population's arrays are stored under its name, as in `sdss-galaxy/mixture.means`. Whatever follows from them and from
the manifest, such as the masks around known lines, is not stored.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from broker.detect.calibration import Combiner, Tail
from broker.detect.examination import Examiner
from broker.detect.fisher.scores import FisherModel
from broker.detect.groups.sample import Sample
from broker.detect.misfit.basis import Basis
from broker.detect.misfit.scan import Misfit
from broker.detect.misfit.split import Splitter
from broker.detect.misfit.windows import Slack
from broker.detect.phenomena.hosts import Hosts
from broker.detect.phenomena.searches import SearchModel
from broker.model.manifest import PopulationSummary
from broker.model.novelty_tests import GeneralTest, RareTest, SearchTest
from broker.model.phenomena import Phenomena
from broker.model.population import MisfitTests, Population, preprocessing_for
from broker.model.recipe import Recipe

Arrays = Mapping[str, NDArray[Any]]

MEMBERS: dict[type, tuple[str, ...]] = {
    FisherModel: ("weights", "means", "variances", "score_mean", "score_std"),
    Tail: ("scores", "log_shares", "scale"),
    Combiner: ("limits", "level", "scale", "log_shares", "growth", "shift"),
    Basis: ("mean", "vectors"),
    Hosts: ("mean", "vectors", "scatter"),
    Slack: ("base", "rise"),
    Sample: ("embedding", "residual_pixel", "residual_strength", "redshift", "snr", "coverage", "cluster", "faults"),
}
"""The arrays of each kind of part. `to_arrays` names the parts."""
_SEARCH_SLACK = "search_slack."


def to_arrays(population: Population) -> Arrays:
    arrays = {"template": population.template}
    rare = population.rare_test
    parts: dict[str, object] = {"mixture": population.fisher, "rare.tail": rare.tail, "rare.partial": rare.partial_tail}
    if misfit := population.misfit:
        model, general, search_model = misfit.examiner.misfit, misfit.general, misfit.examiner.search_model
        arrays["continuum_scatter"] = model.shape_scatter
        arrays |= {f"{_SEARCH_SLACK}{examples}": slack for examples, slack in search_model.slack.items()}
        parts |= {"hosts": search_model.hosts} if search_model.hosts else {}
        parts |= {"line_basis": model.lines, "continuum_basis": model.shape}
        parts |= {"reference": population.reference} if population.reference else {}
        parts |= {"slack.narrow": model.narrow, "slack.medium": model.medium, "slack.broad": model.broad}
        parts |= {"general.combiner": general.combiner, "general.tail": general.tail}
        parts |= {f"{test.summary.statistic}.tail": test.tail for test in misfit.searches}
    for name, part in parts.items():
        arrays |= {f"{name}.{member}": getattr(part, member) for member in MEMBERS[type(part)]}
    return {f"{population.name}/{name}": array for name, array in arrays.items()}


def from_arrays(summary: PopulationSummary, recipe: Recipe, phenomena: Phenomena, arrays: Arrays) -> Population:
    def part(kind: type, name: str) -> Any:
        return kind(**{member: arrays[f"{summary.name}/{name}.{member}"] for member in MEMBERS[kind]})

    template, fisher = arrays[f"{summary.name}/template"], part(FisherModel, "mixture")
    rare = RareTest(recipe.rare_score == "printed", part(Tail, "rare.tail"), part(Tail, "rare.partial"))
    settings = preprocessing_for(summary, recipe)
    if not summary.general_test:
        return Population(summary, settings, phenomena, template, fisher, rare)
    model = Misfit(
        split=Splitter.on(summary.grid, summary.lines, template),
        lines=part(Basis, "line_basis"),
        shape=part(Basis, "continuum_basis"),
        shape_scatter=arrays[f"{summary.name}/continuum_scatter"],
        narrow=part(Slack, "slack.narrow"),
        medium=part(Slack, "slack.medium"),
        broad=part(Slack, "slack.broad"),
    )
    prefix = f"{summary.name}/{_SEARCH_SLACK}"
    slack = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
    search_model = SearchModel(slack, part(Hosts, "hosts") if f"{summary.name}/hosts.mean" in arrays else None)
    misfit = MisfitTests(
        Examiner(model, summary.lines, settings, phenomena.in_population(summary), search_model),
        GeneralTest(summary.general_test, part(Combiner, "general.combiner"), part(Tail, "general.tail")),
        tuple(SearchTest(test, part(Tail, f"{test.statistic}.tail")) for test in summary.search_tests),
    )
    reference = part(Sample, "reference") if f"{summary.name}/reference.snr" in arrays else None
    return Population(summary, settings, phenomena, template, fisher, rare, misfit, reference)
