"""Which misfit tests each class of object gets, and how they share the alerts."""

from typing import NamedTuple


class Term(NamedTuple):
    """A statistic's part in a test."""

    weight: float = 1  # its relative share of the test's alerts
    rises_with_roughness: bool = False


class Plan(NamedTuple):
    name: str
    share: float  # of the alerts that Eq. 14 leaves
    terms: dict[str, Term]


# Few statistics look at the continuum, which holds half of what can be novel, so those weigh more. A rough residual
# makes narrow peaks by chance. It accounts for nothing else, since a blend is rough all over because it is novel.
_GENERAL = {
    "emission": Term(rises_with_roughness=True),
    "clear_emission": Term(rises_with_roughness=True),
    "medium_feature": Term(),
    "absorption": Term(),
    "absorption_system": Term(),
    "broad_feature": Term(3),
    "continuum_misfit": Term(3),
    "extreme_continuum": Term(),
}


def plans_for(spectral_class: str) -> list[Plan]:
    return [Plan("general", 1, _GENERAL)]
