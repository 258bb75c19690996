"""Putting a group into words, and into an alert of bounded size."""

import math
from datetime import UTC, datetime

from broker.detect.phenomena.definitions import WRONG_REDSHIFT
from broker.records.alert import Alert, Group, Member, Scope, alert_id
from broker.records.preview import Feature
from broker.spectra.faults import Fault
from broker.stream.watch.fingerprints import fingerprints
from broker.stream.watch.report import GroupReport
from broker.stream.watch.residuals import common_residual, features_of
from broker.stream.watch.scopes import scope_of, symptoms

MOST_BYTES = 29_000
FEWEST_LISTED = 10  # members that stay listed while alert identifiers are still being cut

_WIDTHS = {"narrow": "a narrow", "medium": "a medium-width", "broad": "a broad", "profile": "a broad"}


def group_alert(report: GroupReport) -> Alert:
    members, features = report.members, features_of(report)
    typical, scope = members[0], scope_of(report, features)
    redshifts = [each.redshift for each in members if each.redshift is not None and math.isfinite(each.redshift)]
    group = Group(
        size=len(members),
        shared=_shared(report, features),
        members=[Member.model_validate(dict(member)) for member in members[: MOST_BYTES // 100]],
        alert_ids=_alert_ids(report, scope, features),
        exposure_id=report.exposure_id,
        fiber=report.fiber,
        scope=scope,
        redshift_range=(min(redshifts), max(redshifts)) if redshifts else None,
        residual=common_residual(report),
        fingerprints=fingerprints(report.shapes.sample) if report.shapes and not scope else [],
    )
    # No two groups have the same members for the same reason.
    subject = "\n".join(["group", typical.purpose, group.shared, *sorted(each.spectrum_id for each in members)])
    alert = Alert(
        **typical.observation(),
        alert_id=alert_id(subject, typical.model_version),
        kind="instrument" if report.instrument else "emerging",
        model_version=typical.model_version,
        population=typical.population if len({each.population for each in members}) == 1 else None,
        looks_like=report.looks_like,
        p_value=report.candidate.p_value,
        summary=_summary(report, group),
        issued_at=datetime.now(UTC),
        cluster=typical.cluster,
        snr=typical.snr,
        flags=_flags(report.faults),
        features=features,
        group=group,
    )
    while len(alert.model_dump_json(ensure_ascii=True)) > MOST_BYTES and (longest := _next_to_cut(group)):
        del longest[len(longest) * 19 // 20 :]
    return alert


def _alert_ids(report: GroupReport, scope: Scope | None, features: list[Feature]) -> list[str]:
    """The list may be cut, so it starts with those that the scope misses. The earliest follow.

    An alert is issued just before its score record is written, so the earliest ones precede the scope too.
    """
    alerted = report.alerted
    if scope:
        alerted.sort(key=lambda each: (symptoms(each, features).fit(scope), each.time))
    return [alert_id(each.record.spectrum_id, each.record.model_version) for each in alerted]


def _next_to_cut(group: Group) -> list[Member] | list[str]:
    """The alerts that a notice blames matter more than a long list of members."""
    return group.members if len(group.members) > FEWEST_LISTED else group.alert_ids or group.members


def _summary(report: GroupReport, group: Group) -> str:
    candidate, name = report.candidate, report.looks_like
    expected = f"{candidate.expected:.2g}" if candidate.expected < 10 else f"{candidate.expected:,.0f}"
    parts = [f"share {group.shared}", f"{expected} expected among {max(candidate.span, group.size):,}"]
    if group.redshift_range:
        parts.append("z {:.3f} to {:.3f}".format(*group.redshift_range))
    named = f", {report.names[name]:,} of them as {name}" if name else ""
    return "; ".join([*parts, f"{len(report.alerted):,} alerted alone{named}"])


def _shared(report: GroupReport, features: list[Feature]) -> str:
    candidate, traits = report.candidate, []
    if report.exposure_id:
        traits.append(f"exposure {report.exposure_id}")
    if report.fiber is not None:
        traits.append(f"fibre {report.fiber}")
    if report.looks_like == WRONG_REDSHIFT:
        traits.append("wrong redshifts")
    elif features:
        places = [
            f"{each.sign} at {sum(each.observed if candidate.observed_frame else each.rest) / 2:.0f} Å"
            + (f" ({each.line})" if each.line and candidate.trait != "profile" else "")
            for each in features
        ]
        frame = "observed" if candidate.observed_frame else "rest"
        traits.append(f"{_WIDTHS[candidate.trait]} {', '.join(places)} in the {frame} frame")
    elif candidate.trait == "type":
        traits.append(f"nearly the same continuum and lines, in cluster {report.members[0].cluster}")
    elif candidate.trait == "alerts":
        traits.append("a misfit too common to be real")
    if report.faults:
        traits.append(", ".join(f"the flag {name}" for name in _flags(report.faults)))
    hint = " (check the units of flux and ivar, and the weather)" * (Fault.NO_SIGNAL in report.faults)
    return " and ".join(traits) + ", across the stream" * report.streamwide + hint


def _flags(faults: Fault) -> list[str]:
    return [str(fault.name).lower() for fault in faults]
