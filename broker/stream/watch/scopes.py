"""Which alerts a notice blames besides those that it lists."""

from collections.abc import Sequence
from datetime import timedelta

from broker.detect.phenomena.definitions import WRONG_REDSHIFT
from broker.records.alert import Scope
from broker.records.notices import LONGEST_SCOPE, Symptoms
from broker.records.preview import Feature
from broker.stream.watch.recent import Arrival
from broker.stream.watch.report import GroupReport

COMMON_NAME = 0.05  # a scope takes in each name that this share of the members' alerts have
VAGUE_SCOPE = timedelta(hours=1)
"""How far a scope reaches past the last member, if the fault goes on and its alerts could pass for discoveries."""


def scope_of(report: GroupReport, features: Sequence[Feature]) -> Scope | None:
    """None if nothing but the list tells the members' alerts from discoveries."""
    if not report.instrument:
        return None
    times, candidate = [each.time for each in report.arrivals], report.candidate
    scope = Scope(since=min(times), until=max(times) + LONGEST_SCOPE)
    if report.fiber is not None:
        return scope
    if report.looks_like == WRONG_REDSHIFT:
        return scope.model_copy(update={"looks_like": [WRONG_REDSHIFT]})
    if candidate.flag:
        return scope.model_copy(update={"flags": [str(candidate.flag.name).lower()]})
    if candidate.observed_frame and features:
        return scope.model_copy(update={"observed": features[0].observed})
    if not (report.streamwide or report.exposure_id):
        return None
    names = [name for name, count in report.names.most_common() if count >= COMMON_NAME * report.names.total()]
    until = scope.until if report.exposure_id else max(times) + VAGUE_SCOPE * report.goes_on
    return scope.model_copy(update={"looks_like": names, "until": until})


def symptoms(member: Arrival, features: Sequence[Feature]) -> Symptoms:
    """A score record has no features, so it is taken to show those of its group."""
    return Symptoms(member.record.flags, member.record.looks_like, [each.observed for each in features])
