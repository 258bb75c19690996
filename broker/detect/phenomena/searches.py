"""The searches that run on every spectrum: one significance for each phenomenon that has a part in some test."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.scan import Misfit, Scan, response, scan_row
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.hosts import Hosts
from broker.detect.phenomena.library import Library
from broker.detect.phenomena.patterns import Pattern, search
from broker.detect.phenomena.templates import Templates, broad_evidence, evidence_for
from broker.jit import kernel
from broker.jit.sums import dot
from broker.spectra.grid import Grid
from broker.spectra.lines import LIGHT_KM_S, Line
from broker.spectra.preprocess import MAX_SNR
from broker.support.arrays import Floats, Ints

SHORTLIST = 5  # examples that are tested in full, of those that a quick ranking favours
USUAL_ROUGHNESS = 0.7  # what noise alone gives
FWHM = 2.355  # of a Gaussian, in σ


class SearchModel(NamedTuple):
    """What the searches for examples have learnt of ordinary spectra."""

    slack: Mapping[str, Floats] = {}  # by set: the variance of each example's amount that they seem to have
    hosts: Hosts | None = None  # for the supernova search


class ExampleSearch(NamedTuple):
    """Rows of binned light, with the examples of one phenomenon after another."""

    light: Floats
    slack: Floats
    penalty: Floats
    ranking: Floats  # what turns a score into a rough significance
    ends: Ints


class PatternSearch(NamedTuple):
    """Patterns end to end, since a kernel takes no list of them."""

    centres: Floats
    heights: Floats
    ends: Ints
    numbers: Floats  # a row for each pattern, with its other fields in order


class Searches(NamedTuple):
    patterns: PatternSearch
    examples: ExampleSearch


class KnownThings:
    """The phenomena that may show in one population, on its grid."""

    def __init__(self, phenomena: Iterable[Phenomenon], library: Library, grid: Grid, resolving_power: float) -> None:
        phenomena, self.grid = list(phenomena), grid
        patterns = ((each, Pattern.of(each, grid)) for each in phenomena if each.lines)
        self.patterns = [(each, pattern) for each, pattern in patterns if _can_be_seen(pattern, grid)]
        self.templates = [
            Templates(each, library[each.spectra], grid) for each in phenomena if each.spectra and not each.is_learnt
        ]
        self.learnt = [each for each in phenomena if each.is_learnt]
        self.supernova = next(iter(self.learnt), None)
        self.narrow_lines = tuple(
            Line(*line[:2])
            for each, _ in self.patterns
            if each.is_at_rest and not each.one_line_is_enough
            for line in each.lines
        )
        """Those that a phenomenon may put at their own wavelengths, such as the coronal ones."""
        self._searched_patterns = [
            (each, pattern)
            for each, pattern in self.patterns
            if each.is_searched_for and is_resolved(each, resolving_power)
        ]
        self.searched_templates = [each for each in self.templates if each.phenomenon.is_searched_for]
        self.searched_for = [each for each, _ in self._searched_patterns]
        self.searched_for += [each.phenomenon for each in self.searched_templates]
        """In the order in which `run_searches` gives their significances."""

    def searches(self, misfit: Misfit, model: SearchModel) -> Searches:
        template, searched = misfit.split.template, self.searched_templates
        noiseless = scan_row(misfit, template, np.full_like(template, MAX_SNR))
        light = np.vstack([np.empty((0, len(noiseless.broad))), *(each.at_rest for each in searched)], dtype=np.float32)
        slack = np.hstack([[], *(model.slack[str(each.phenomenon.spectra)] for each in searched)], dtype=np.float32)
        penalty = np.hstack([[], *(each.penalties for each in searched)], dtype=np.float32)
        information = broad_evidence(noiseless, light)[1]
        ranking = (information + slack * information**2) ** -0.5
        ends = np.cumsum([0, *(len(each.examples) for each in searched)])
        examples = ExampleSearch(light, slack, penalty, ranking.astype(np.float32), ends)
        return Searches(_packed([pattern for _, pattern in self._searched_patterns]), examples)


def is_resolved(phenomenon: Phenomenon, resolving_power: float) -> bool:
    """Whether an instrument would leave a phenomenon's lines as narrow as they must be."""
    return not phenomenon.lines or FWHM * phenomenon.widths_km_s[1] * resolving_power >= LIGHT_KM_S


def _can_be_seen(pattern: Pattern, grid: Grid) -> bool:
    reachable = (pattern.centres + pattern.shifts[1] >= 0) & (pattern.centres + pattern.shifts[0] < grid.size)
    return pattern.follows_observer or bool(reachable.any())


def _packed(patterns: Sequence[Pattern]) -> PatternSearch:
    return PatternSearch(
        np.concatenate([[], *(each.centres for each in patterns)]),
        np.concatenate([[], *(each.heights for each in patterns)]),
        np.cumsum([0, *(len(each.centres) for each in patterns)]),
        np.array([np.hstack(each[2:]) for each in patterns], float).reshape(-1, 9),
    )


@kernel
def run_searches(
    searches: Searches, scan: Scan, clear: Floats, redshift: float, roughness: float, found: Floats
) -> None:
    """Fill in a row of significances, for a spectrum whose redshift has moved it by so many pixels."""
    for n in range(len(searches.patterns.numbers)):
        pattern = _unpacked(searches.patterns, n)
        # Among thousands of shifts, a rough residual gives some a high significance by chance.
        doubt = max(roughness / USUAL_ROUGHNESS, 1) if pattern.has_own_redshift else 1.0
        found[n] = search(pattern, scan, clear, redshift)[0] / doubt
    for n in range(len(searches.examples.ends) - 1):
        start, stop = searches.examples.ends[n], searches.examples.ends[n + 1]
        found[len(searches.patterns.numbers) + n] = _best_example(searches.examples, start, stop, scan)


@kernel
def _unpacked(patterns: PatternSearch, n: int) -> Pattern:
    own = slice(patterns.ends[n], patterns.ends[n + 1])
    scale, low, high, least, narrowest, widest, cap, observer, elsewhere = patterns.numbers[n]
    shifts, widths = (low, high), (narrowest, widest)
    return Pattern(
        patterns.centres[own],
        patterns.heights[own],
        int(scale),
        shifts,
        least,
        widths,
        cap,
        observer > 0,
        elsewhere > 0,
    )


@kernel
def _best_example(examples: ExampleSearch, start: int, stop: int, scan: Scan) -> float:
    """The best example's significance in the scan."""
    gain, rough = response(scan), np.empty(stop - start, np.float32)
    weighted = np.empty_like(gain)
    for b in range(len(gain)):
        weighted[b] = gain[b] * scan.shape.weighted[b]
    for n in range(start, stop):
        rough[n - start] = dot(examples.light[n], weighted) * examples.ranking[n]
    best = 0.0  # as χ²
    for _ in range(min(SHORTLIST, len(rough))):
        n = start + int(rough.argmax())
        rough[n - start] = -np.inf
        score, information = evidence_for(scan, gain, examples.light[n])
        if score > 0:
            best = max(best, score * score / (information + examples.slack[n] * information**2) - examples.penalty[n])
    return math.sqrt(best)
