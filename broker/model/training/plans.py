"""Which misfit tests each class of object gets, and how they share the alerts."""

from collections.abc import Mapping
from typing import NamedTuple

from broker.detect.phenomena.searches import KnownThings
from broker.model.forgiving import NAMES
from broker.model.manifest import Scope
from broker.spectra.classes import GALAXY, QSO, STAR

# A rough residual makes narrow peaks by chance. It accounts for nothing else: a blend is rough because it is novel.
RISE_WITH_ROUGHNESS = ("emission", "clear_emission")
FEATURELESS = 0.02  # the share of the alerts for spectra that fit only because a model can leave out all its lines


class Plan(NamedTuple):
    weights: dict[str, float]  # each statistic's relative share of the general test's alerts
    conditions: tuple[str, ...] = ("depth", "coverage", "roughness", "emission", "colour")
    # Statistics that have a test and a share of the alerts to themselves, so that their long tails bury nothing.
    apart: Mapping[str, float] = {}


# The searches add their weights to these. They cover most kinds of emission, so the other statistics weigh more.
_GALAXIES = Plan(
    {
        "emission": 1,
        "clear_emission": 1,
        "medium_feature": 2,
        "absorption": 2,
        "absorption_system": 0.5,
        "broad_feature": 2,
        "continuum_misfit": 2,
        "extreme_continuum": 4,
    }
)
# Narrow absorption is ordinary in a quasar, and so are troughs. A line where none belongs is not.
_QUASARS = Plan(
    {"broad_excess": 12, "broad_feature": 0.5, "continuum_misfit": 1, "extreme_continuum": 0.5},
    ("depth", "coverage", "roughness"),
    {"clear_emission": 0.05},
)
# Stars lie along one sequence, so the shape of the spectrum says most. Cool ones stray further from it.
_STARS = Plan(
    {"medium_feature": 0.3, "broad_feature": 2, "blue_misfit": 10, "continuum_misfit": 2, "extreme_continuum": 2},
    ("depth", "coverage", "roughness", "colour"),
    {"clear_emission": 0.05, "absorption": 0.03},
)


# Unknown instruments differ most in how wavy they leave a spectrum, so every statistic is judged beside that.
_WAVY = ("depth", "coverage", "roughness", "waviness")
_THROUGH_ANY_INSTRUMENT = {
    GALAXY: Plan(_GALAXIES.weights | {"clear_emission": 6, "medium_feature": 6}, (*_WAVY, "emission")),
    QSO: Plan(_QUASARS.weights | {"clear_emission": 6}, _WAVY),
    STAR: Plan(_STARS.weights | {"clear_emission": 10, "absorption": 5, "medium_feature": 10}, (*_WAVY, "colour")),
}


def plan_for(scope: Scope, known: KnownThings) -> Plan:
    """The class's own statistics, and the searches. A search with no share of the alerts joins the general test."""
    plan = (_THROUGH_ANY_INSTRUMENT if scope.name in NAMES else {QSO: _QUASARS, STAR: _STARS}).get(
        scope.classes[0], _GALAXIES
    )
    weights, apart = dict(plan.weights), {**plan.apart, "featureless": FEATURELESS}
    for each in filter(None, [*known.searched_for, known.supernova]):
        if each.share:
            apart[each.statistic] = apart.get(each.statistic, 0) + each.share
        elif each.weight:
            weights[each.statistic] = each.weight
    return Plan(weights, plan.conditions, apart)
