"""Say why a spectrum is novel: the wavelengths responsible, in a list and in a sentence."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, Misfit, Residual
from broker.detect.misfit.statistics import systems
from broker.detect.misfit.windows import Window, by_fours, evidence_under, significance
from broker.detect.phenomena.definitions import WRONG_REDSHIFT
from broker.jit import kernel
from broker.model.headlines import headline as named_headline
from broker.model.naming import Naming, State
from broker.model.population import Population
from broker.model.preview import row_preview
from broker.records.assessment import Explanation, Feature
from broker.spectra.classes import noun
from broker.spectra.grid import Grid
from broker.spectra.preprocess import Batch
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Bools, Floats

MOST_FEATURES = 6  # enough for a second galaxy's lines
NOTABLE = 4.0  # σ; the strongest feature is listed however weak
MINOR_SHARE = 0.25  # of the strongest feature's strength, below which another is only its side effect
MAIN_SHARE = 0.6  # and above which it might have raised the alert alone
USUAL_VECTORS, USUAL = 3, 2.0  # an ordinary continuum is drawn from so many vectors, each within so many σ
BESIDE_A_CONTINUUM = 8.0  # σ that a narrower feature needs, to be listed in an alert about the continuum
AT_THE_PEAK = 2.5  # pixels within which a line must lie to give its name to a narrow feature
LINE_BYTES = 30  # of a marked line in JSON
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
        return (
            not self.headline
            and bool(main)
            and all(
                span.stop - span.start <= BROAD_PIXELS
                and not observed[max(span.peak - RIM, 0) : span.peak + RIM + 1].all()
                for span in main
            )
        )


def misfit_account(state: State, population: Population) -> Account:
    """The windows where the score test fails."""
    row, scan, misfit, _ = state
    examiner, grid = population.examiner, population.grid
    assert examiner
    assert population.misfit
    examination = examiner(row, mending=False, weighing=False, misfit=misfit)
    zones, leading = examiner.zones, population.misfit.general_test.leading(examination)
    tested = np.where(scan.narrow > 0, scan.narrow, scan.narrow * zones.unabsorbed)
    tested[: grid.pixels_below(population.lines.forest_below)] = 0
    headline, continuum, medium, broad = None, scan.shape.fit.model, scan.medium, scan.broad
    if leading == "absorption_system":
        shift = systems(scan.narrow, zones.absorption_lines).argmax() - grid.size
        redshift = (1 + row.redshift[0]) * 10 ** (shift * grid.step) - 1
        headline = f"a second set of absorption lines at z = {round(redshift, 3) + 0:.3f}"
    elif leading in ("continuum_misfit", "blue_misfit", "extreme_continuum"):
        headline = f"a continuum unlike any ordinary {noun(population.summary.classes[0])}'s"
        continuum, broad = _against_an_ordinary_continuum(misfit, scan.shape)
        tested, medium = (np.where(abs(each) > BESIDE_A_CONTINUUM, each, np.float32(0)) for each in (tested, medium))
    model = misfit.split.join(continuum, scan.lines.fit.model)
    return Account(_spans({NARROW: tested, MEDIUM: medium, BROAD: broad}, grid, row.mask[0]), model, headline)


def _against_an_ordinary_continuum(misfit: Misfit, shape: Residual) -> tuple[Floats, Floats]:
    """The best fit follows even a strange continuum. This gives the nearest usual one, and the departures from that."""
    leading = shape.fit.coefficients[:-1][:USUAL_VECTORS]
    (mean, vectors), weights = misfit.shape, shape.weights
    values = shape.fit.model + shape.weighted / np.where(weights > 0, weights, np.inf)
    usual = mean + leading.clip(-USUAL, USUAL) @ vectors[: len(leading)]
    level = vectors[-1]
    usual = (usual + level * (weights * level @ (values - usual)) / (weights * level @ level + 1)).astype(np.float32)
    return usual, significance(evidence_under(BROAD, weights * (values - usual), weights), misfit.broad, 0.0)


def rare_account(row: Batch, population: Population, cluster: int) -> Account:
    """Where a member of a small family differs from its population's mean, in units of the population's spread."""
    fisher, objects = population.fisher, noun(population.summary.classes[0], plural=True)
    mean = fisher.weights @ fisher.means
    variance = fisher.weights @ (fisher.variances + (fisher.means - mean) ** 2)
    weights = (row.ivar[0] / (1 + row.ivar[0] * variance)).astype(np.float32)
    weighted = (weights * np.nan_to_num(row.flux[0] - mean)).astype(np.float32)
    score, information = evidence_under(MEDIUM, by_fours(weighted), by_fours(weights))
    # Objects differ alike in neighbouring pixels, so a window is no surer than one of its pixels.
    departure = score / np.sqrt((information + 1) * MEDIUM.width * sum(MEDIUM.squares))
    headline = f"one of a rare family (cluster {cluster}, {fisher.weights[cluster]:.2%} of {objects})"
    return Account(_spans({MEDIUM: departure}, population.grid, row.mask[0]), mean.astype(np.float32), headline)


def explain(
    account: Account, naming: Naming, spectrum: Spectrum, row: Batch, population: Population, room: int
) -> Explanation:
    """An explanation whose preview takes at most `room` bytes. It leads with the name, if there is one."""
    grid, spans, lead = population.grid, account.spans, named_headline(naming)
    if naming.host is not None:  # Features were measured against a fit that had absorbed part of the phenomenon.
        beyond = np.nan_to_num(row.flux[0] - naming.host)
        spans = [span for span in spans if beyond[span.start : span.stop].sum() * span.strength > 0] or spans[:1]
    lines = [(name, pixel) for name, pixel in naming.lines if 0 <= pixel < grid.size]
    features = [_feature(span, population, row.redshift[0], naming) for span in spans]
    phrases = [_phrase(span, feature, grid) for span, feature in zip(spans, features, strict=True)]
    leads = [lead] if naming.host is not None else [lead, account.headline]
    shown = 1 if any(leads) else 2
    if naming.phenomenon and naming.phenomenon.spectra:  # A whole spectrum has too many features to list.
        phrases = []
    more = [f"and {len(phrases) - shown} more"] if len(phrases) > shown else []
    summary = "; ".join(filter(None, [*leads, *phrases[:shown], *more])) or "nothing in particular stands out"
    close_ups = [span.peak for span in spans if span.stop - span.start <= BROAD_PIXELS]
    model = account.model if naming.host is None else naming.host
    drawn = row_preview(spectrum, row, population, model, close_ups, room - LINE_BYTES * len(lines), naming.light)
    marked = [(name, round(float(grid.wavelength(pixel)), 1)) for name, pixel in lines]
    return Explanation(
        summary=summary[:1].upper() + summary[1:], features=features, preview=drawn.model_copy(update={"lines": marked})
    )


def _spans(maps: dict[Window, Floats], grid: Grid, observed: Bools) -> list[Span]:
    """The strongest features over all scales, each once."""
    kept: list[Span] = []
    peaks = (span for window, values in maps.items() for span in _peaks(values, window.width, grid))
    for span in sorted(peaks, key=lambda span: -abs(span.strength)):
        if kept and (abs(span.strength) < max(NOTABLE, MINOR_SHARE * abs(kept[0].strength))):
            break
        if observed[span.start : span.stop].any() and not any(_same(span, stronger) for stronger in kept):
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
        if not heights[peak] > (NOTABLE if rank else 0):
            return
        start, stop = _half_height(values, peak)
        heights[start:stop] = 0
        yield Span(
            float(values[peak]),
            min(peak * width + width // 2, grid.size - 1),
            start * width,
            min(stop * width, grid.size),
        )


@kernel
def _half_height(values: Floats, peak: int) -> tuple[int, int]:
    start, stop = peak, peak + 1
    while start > 0 and values[start - 1] / values[peak] >= 0.5:
        start -= 1
    while stop < len(values) and values[stop] / values[peak] >= 0.5:
        stop += 1
    return start, stop


def _feature(span: Span, population: Population, redshift: float, naming: Naming) -> Feature:
    first, last = population.grid.wavelength([span.start - 0.5, span.stop - 0.5]).tolist()
    return Feature(
        rest=(round(first, 1), round(last, 1)),
        observed=(round(first * (1 + redshift), 1), round(last * (1 + redshift), 1)),
        sign="excess" if span.strength > 0 else "deficit",
        strength=round(abs(span.strength), 1),
        line=_line(span, population, naming),
    )


def _line(span: Span, population: Population, naming: Naming) -> str | None:
    """The line at a feature's peak. Another object's lines come first, then the object's own, then rarer ones."""
    grid, width, emission = population.grid, span.stop - span.start, span.strength > 0
    reach = max(AT_THE_PEAK, width / 4)
    if matched := [(abs(pixel - span.peak), name) for name, pixel in naming.lines if abs(pixel - span.peak) <= reach]:
        return min(matched)[1]
    if naming.looks_like == WRONG_REDSHIFT:
        return None
    first, last = grid.wavelength([span.peak - reach, span.peak + reach]).tolist()
    line = population.lines.within(first, last, emission=emission, broad=width > BROAD_PIXELS)
    if line or not emission or width > BROAD_PIXELS:
        return line and line.name
    rarer = population.examiner.known.narrow_lines if population.examiner else ()
    return next((line.name for line in rarer if first <= line.wavelength <= last), None)


def _phrase(span: Span, feature: Feature, grid: Grid) -> str:
    if span.stop - span.start > BROAD_PIXELS:
        what = "broad {} at {:.0f}–{:.0f} Å".format(feature.sign, *feature.rest)
        what += f", around {feature.line}" if feature.line else ""
    elif feature.line:
        what = f"{feature.sign} at {feature.line}, {grid.wavelength(span.peak):.0f} Å"
    else:
        what = f"unexpected {'emission' if span.strength > 0 else 'absorption'} at {grid.wavelength(span.peak):.0f} Å"
    return f"{what} ({feature.strength:.0f}σ)"
