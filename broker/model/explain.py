"""Say why a spectrum is novel: the wavelengths responsible, in a list and in a sentence."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broker.detect.fisher.scores import FisherModel
from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, scan_row
from broker.detect.misfit.statistics import Statistic, conditions, measure, systems
from broker.detect.misfit.windows import Window, by_fours, evidence_under
from broker.jit import borrowing_kernel
from broker.model.detectors import MisfitTest
from broker.model.preview import preview
from broker.records.assessment import Explanation, Feature
from broker.spectra.grid import Grid
from broker.spectra.lines import line_within
from broker.spectra.preprocess import Batch
from broker.support.arrays import Bools, Floats

MOST_FEATURES = 6  # enough for a second galaxy's lines
NOTABLE = 4.0  # σ; the strongest feature is listed however weak
MINOR_SHARE = 0.25  # of the strongest feature's strength, below which another is only its side effect
MAIN_SHARE = 0.6  # and above which it might have raised the alert alone
RIM = 2  # pixels from a mask within which a peak may be the rest of what was masked
BROAD_PIXELS = 30  # a wider feature is called broad, and needs no close-up


class Span(NamedTuple):
    """A feature, in pixels."""

    strength: float  # signed
    peak: int
    start: int
    stop: int


class Account(NamedTuple):
    """What stands out in a spectrum, against which model, and what to say first."""

    spans: list[Span]
    model: Floats
    headline: str | None

    def is_remnant(self, observed: Bools) -> bool:
        """Whether every main feature is narrow and peaks right beside masked pixels, as the rim of a fault does."""
        main = [span for span in self.spans if abs(span.strength) > MAIN_SHARE * abs(self.spans[0].strength)]
        return not self.headline and all(
            span.stop - span.start <= BROAD_PIXELS and not observed[max(span.peak - RIM, 0) : span.peak + RIM + 1].all()
            for span in main
        )


def misfit_account(row: Batch, test: MisfitTest, grid: Grid) -> Account:
    """The windows where the score test fails."""
    scan = scan_row(test.model, row.flux[0], row.ivar[0])
    tested = np.where(scan.narrow > 0, scan.narrow, scan.narrow * test.statistics.unabsorbed)
    headline = None
    measured = measure(test.statistics, scan), conditions(scan, row.snr[0], row.coverage[0])
    leading = test.combiner.surprise(*(np.array([values]) for values in measured)).argmax()
    if leading == Statistic.SYSTEM:
        shift = systems(scan.narrow, test.statistics.absorption_lines).argmax() - grid.size
        redshift = (1 + row.redshift[0]) * 10 ** (shift * grid.step) - 1
        headline = f"a second set of absorption lines at z = {round(redshift, 3) + 0:.3f}"
    elif leading in (Statistic.SHAPE, Statistic.EXTREMITY):
        headline = "a continuum unlike any ordinary galaxy's"
    model = test.model.split.join(scan.shape.fit.model, scan.lines.fit.model)
    return Account(_spans({NARROW: tested, MEDIUM: scan.medium, BROAD: scan.broad}, grid), model, headline)


def rare_account(row: Batch, fisher: FisherModel, cluster: int, grid: Grid) -> Account:
    """Where a member of a small family differs from galaxies at large, in units of their spread."""
    mean = fisher.weights @ fisher.means
    variance = fisher.weights @ (fisher.variances + (fisher.means - mean) ** 2)
    weights = (row.ivar[0] / (1 + row.ivar[0] * variance)).astype(np.float32)
    weighted = (weights * np.nan_to_num(row.flux[0] - mean)).astype(np.float32)
    score, information = evidence_under(MEDIUM, by_fours(weighted), by_fours(weights))
    # Galaxies differ alike in neighbouring pixels, so a window is no surer than one of its pixels.
    significance = score / np.sqrt((information + 1) * MEDIUM.width * sum(MEDIUM.squares))
    headline = f"one of a rare family (cluster {cluster}, {fisher.weights[cluster]:.2%} of galaxies)"
    return Account(_spans({MEDIUM: significance}, grid), fisher.means[cluster].astype(np.float32), headline)


def explain(account: Account, row: Batch, grid: Grid, room: int) -> Explanation:
    """An explanation whose preview takes at most `room` bytes."""
    features = [_feature(span, grid, row.redshift[0]) for span in account.spans]
    phrases = [_phrase(span, feature, grid) for span, feature in zip(account.spans, features, strict=True)]
    said = [account.headline, *phrases[:1]] if account.headline else phrases[:2]
    if more := len(phrases) - len(said) + bool(account.headline):
        said.append(f"and {more} more")
    close_ups = [span.peak for span in account.spans if span.stop - span.start <= BROAD_PIXELS]
    summary = "; ".join(said)
    return Explanation(
        summary=summary[:1].upper() + summary[1:],
        features=features,
        preview=preview(row.flux[0], row.ivar[0], account.model, grid, close_ups, room),
    )


def _spans(maps: dict[Window, Floats], grid: Grid) -> list[Span]:
    """The strongest features over all scales, each once."""
    kept: list[Span] = []
    peaks = (span for window, values in maps.items() for span in _peaks(values, window.width, grid))
    for span in sorted(peaks, key=lambda span: -abs(span.strength)):
        if kept and (abs(span.strength) < max(NOTABLE, MINOR_SHARE * abs(kept[0].strength))):
            break
        if not any(_same(span, stronger) for stronger in kept):
            kept.append(span)
    return kept[:MOST_FEATURES]


def _same(span: Span, stronger: Span) -> bool:
    """Whether a weaker span shows the same thing at another scale, or the dent that it makes in the model."""
    margin = 0 if span.strength * stronger.strength > 0 else max(span.stop - span.start, BROAD.width // 2)
    return span.start < stronger.stop + margin and stronger.start - margin < span.stop


def _peaks(values: Floats, width: int, grid: Grid) -> Iterator[Span]:
    """The highest peaks in bins of `width` pixels, each out to half its height."""
    heights = abs(values)
    for rank in range(MOST_FEATURES):
        peak = int(heights.argmax())
        if rank and heights[peak] < NOTABLE:
            return
        start, stop = _half_height(values, peak)
        heights[start:stop] = 0
        yield Span(
            float(values[peak]),
            min(peak * width + width // 2, grid.size - 1),
            start * width,
            min(stop * width, grid.size),
        )


@borrowing_kernel
def _half_height(values: Floats, peak: int) -> tuple[int, int]:
    start, stop = peak, peak + 1
    while start > 0 and values[start - 1] / values[peak] >= 0.5:
        start -= 1
    while stop < len(values) and values[stop] / values[peak] >= 0.5:
        stop += 1
    return start, stop


def _feature(span: Span, grid: Grid, redshift: float) -> Feature:
    first, last = grid.wavelength([span.start - 0.5, span.stop - 0.5]).tolist()
    line = line_within(first, last, emission=span.strength > 0, strong_only=span.stop - span.start > BROAD_PIXELS)
    return Feature(
        rest=(round(first, 1), round(last, 1)),
        observed=(round(first * (1 + redshift), 1), round(last * (1 + redshift), 1)),
        sign="excess" if span.strength > 0 else "deficit",
        strength=round(abs(span.strength), 1),
        line=line.name if line else None,
    )


def _phrase(span: Span, feature: Feature, grid: Grid) -> str:
    if span.stop - span.start > BROAD_PIXELS:
        what = "broad {} at {:.0f}–{:.0f} Å".format(feature.sign, *feature.rest)
        what += f", around {feature.line}" if feature.line else ""
    elif feature.line:
        what = f"{feature.sign} at {feature.line}, {grid.wavelength(span.peak):.0f} Å"
    else:
        what = f"unexpected {'emission' if span.strength > 0 else 'absorption'} at {grid.wavelength(span.peak):.0f} Å"
    return f"{what} ({feature.strength:.0f}σ)"
