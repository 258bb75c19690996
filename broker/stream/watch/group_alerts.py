"""Putting a group into words, and into an alert of bounded size."""

from datetime import UTC, datetime
from statistics import median

import numpy as np

from broker.detect.groups.candidate import Mark
from broker.detect.groups.sample import Sample
from broker.detect.groups.search import Finding
from broker.detect.misfit.embedding import SIZE
from broker.records.alert import Alert, Group, Member, alert_id
from broker.records.assessment import Assessment, Feature
from broker.spectra.grid import Grid
from broker.spectra.lines import line_within
from broker.stream.watch.lookout import Sighting

MOST_BYTES = 29_000
FEWEST_LISTED = 10  # members that stay listed while alert identifiers are still being cut
FINGERPRINTS = 12

_WIDTHS = {"narrow": "a narrow", "medium": "a medium-width", "broad": "a broad", "profile": "a broad"}


def group_alert(sighting: Sighting) -> Alert:
    finding, members, sample, grid = sighting
    best, typical = finding.best, members[0]
    redshifts = [member.redshift or 0 for member in members]
    features = [_feature(mark, best.observed_frame, median(redshifts), grid) for mark in best.marks]
    exposure = None if finding.exposure is None else typical.exposure_id
    alerted = [alert_id(member.spectrum_id, member.model_version) for member in members if member.verdict == "novel"]
    shared = _shared(finding, features, typical, exposure)
    low, high = np.quantile(redshifts, [0.1, 0.9])
    among = "" if best.is_storm else f" among {best.span:,}"
    numbers = f"{best.expected:.2g} expected{among}" if best.expected < 10 else f"{best.expected:,.0f} expected{among}"
    subject = f"exposure\n{exposure}" if exposure else f"group\n{best.trait}\n{typical.spectrum_id}"
    group = Group(
        size=len(members),
        shared=shared,
        members=[Member.model_validate(dict(member)) for member in members[: MOST_BYTES // 100]],
        alert_ids=alerted,
        exposure_id=exposure,
        fingerprints=[] if exposure else fingerprints(sample[:: -(-len(sample) // FINGERPRINTS)]),
    )
    alert = Alert(
        **typical.observation(),
        alert_id=alert_id(f"{typical.purpose}\n{subject}", typical.model_version),
        kind="instrument" if finding.instrument else "emerging",
        model_version=typical.model_version,
        p_value=best.p_value,
        summary=f"share {shared}; {numbers}; z {low:.3f} to {high:.3f}; {len(alerted):,} alerted alone",
        issued_at=datetime.now(UTC),
        cluster=typical.cluster,
        snr=typical.snr,
        flags=_flags(finding),
        features=features,
        group=group,
    )
    while len(alert.model_dump_json(ensure_ascii=True)) > MOST_BYTES and (longest := _next_to_cut(group)):
        del longest[len(longest) * 19 // 20 :]
    return alert


def fingerprints(sample: Sample) -> list[list[float]]:
    rows = np.column_stack([sample.embedding, sample.residual_pixel, sample.residual_strength]).astype(float).round(2)
    return [[*row, round(z, 5)] for row, z in zip(rows.tolist(), sample.redshift.tolist(), strict=True)]


def from_fingerprints(rows: list[list[float]]) -> Sample | None:
    """As much of some spectra as decides whether they lie in a group's region."""
    if {len(row) for row in rows} != {SIZE + 3}:
        return None
    table, ones, zeros = np.array(rows, np.float32), np.ones(len(rows)), np.zeros(len(rows), int)
    return Sample(table[:, :-3], table[:, -3], table[:, -2], table[:, -1], ones, ones, zeros, zeros)


def _next_to_cut(group: Group) -> list[Member] | list[str]:
    """The alerts that a notice blames matter more than a long list of members."""
    return group.members if len(group.members) > FEWEST_LISTED else group.alert_ids or group.members


def _feature(mark: Mark, observed_frame: bool, redshift: float, grid: Grid) -> Feature:
    """The frame that the members do not share is given for their median redshift."""
    rest = grid.wavelength([mark.first, mark.last]) / (1 + redshift * observed_frame)
    line = None if observed_frame else line_within(*rest, emission=mark.strength > 0)
    return Feature(
        rest=tuple(rest.round(1)),
        observed=tuple((rest * (1 + redshift)).round(1)),
        sign="excess" if mark.strength > 0 else "deficit",
        strength=round(abs(mark.strength), 1),
        line=line and line.name,
    )


def _shared(finding: Finding, features: list[Feature], typical: Assessment, exposure: str | None) -> str:
    best, traits = finding.best, [f"exposure {exposure}"] if exposure else []
    if features:
        places = [
            f"{each.sign} at {sum(each.observed if best.observed_frame else each.rest) / 2:.0f} Å"
            + (f" ({each.line})" if each.line and best.trait != "profile" else "")
            for each in features
        ]
        frame = "observed" if best.observed_frame else "rest"
        traits.append(f"{_WIDTHS[best.trait]} {', '.join(places)} in the {frame} frame")
    elif best.trait == "type":
        traits.append(f"nearly the same continuum and lines, in cluster {typical.cluster}")
    elif best.trait == "alerts":
        traits.append("a misfit too common to be real")
    if finding.faults or best.trait == "flag":
        traits.append(", ".join(f"the flag {name}" for name in _flags(finding)) or "a quality flag")
    return " and ".join(traits)


def _flags(finding: Finding) -> list[str]:
    return [str(fault.name).lower() for fault in finding.faults]
