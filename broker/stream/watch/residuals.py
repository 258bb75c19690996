"""What a group's members share, in wavelengths: its features, and the residual that a viewer can draw."""

import numpy as np

from broker.detect.groups.candidate import Candidate
from broker.detect.groups.frames import shifts
from broker.detect.groups.pileups import CELLS, Axis
from broker.records.alert import Residual
from broker.records.embedding import PROFILE, PROFILE_BINS
from broker.records.preview import Feature
from broker.stream.watch.report import GroupReport, Shapes

MOST_MEMBERS, MOST_PEAKS = 500, 40


def features_of(report: GroupReport) -> list[Feature]:
    """The frame that the members do not share is given for their median redshift."""
    if not report.shapes:
        return []
    (sample, grid, lines), observed_frame = report.shapes, report.candidate.observed_frame
    stretch, features = 1 + float(np.median(sample.redshift)), []
    for first, last, strength in report.candidate.departures:
        rest = grid.wavelength([first, last]) / (stretch if observed_frame else 1)
        line = None if observed_frame else lines.within(*rest, emission=strength > 0)
        feature = Feature(
            rest=tuple(rest.round(1)),
            observed=tuple((rest * stretch).round(1)),
            sign="excess" if strength > 0 else "deficit",
            strength=round(abs(strength), 1),
            line=line and line.name,
        )
        features.append(feature)
    return features


def common_residual(report: GroupReport) -> Residual | None:
    if not report.shapes:
        return None
    sample, grid = report.shapes.sample[:MOST_MEMBERS], report.shapes.grid
    observed = report.candidate.observed_frame or report.candidate.trait == "flag"
    bins = (np.arange(PROFILE_BINS) + 0.5) * grid.size / PROFILE_BINS
    shift = shifts(sample, grid) * observed
    common = bins + np.median(shift)
    profiles = [
        np.interp(common, bins + s, row, 0, 0) for s, row in zip(shift, sample.embedding[:, PROFILE], strict=True)
    ]
    low, middle, high = np.quantile(profiles, [0.25, 0.5, 0.75], axis=0).round(2).tolist()
    return Residual(
        frame="observed" if observed else "rest",
        wavelength=grid.wavelength(common).round(1).tolist(),
        strength=middle,
        low=low,
        high=high,
        peaks=_peaks(report.candidate, report.shapes),
    )


def _peaks(candidate: Candidate, shapes: Shapes) -> list[tuple[float, float]]:
    """Each member's own peak at the place of a pile-up."""
    if candidate.trait not in CELLS:
        return []
    first, last, strength = candidate.departures[0]
    pixels, strengths = Axis(shapes.grid, candidate.trait, candidate.observed_frame).peaks(shapes.sample)
    inside = (pixels >= first) & (pixels <= last) & (strengths * strength > 0)
    wavelengths = shapes.grid.wavelength(pixels[inside].astype(float)).round(1).tolist()
    return list(zip(wavelengths, strengths[inside].astype(float).round(1).tolist(), strict=True))[:MOST_PEAKS]
