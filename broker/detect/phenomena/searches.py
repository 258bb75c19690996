"""The searches that run on every spectrum: one significance for each phenomenon that has a part in some test."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.scan import Misfit, Scan, response, scan_row
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.hosts import Bins, Hosts
from broker.detect.phenomena.library import Library
from broker.detect.phenomena.odds import RANKING_SNR, Odds
from broker.detect.phenomena.patterns import Pattern, search
from broker.detect.phenomena.templates import Templates, broad_evidence, evidence_for
from broker.jit import kernel
from broker.jit.sums import dot
from broker.spectra.grid import Grid
from broker.spectra.lines import Line, LineList
from broker.spectra.preprocess import Batch
from broker.support.arrays import Floats, Ints

SHORTLIST = 5  # examples that are tested in full, of those that a quick ranking favours
WORTH_WEIGHING = 2.8  # σ in the screen, which fewer than one ordinary galaxy in ten passes
SLACK_QUANTILE, ORDINARY = 0.99, 2.33  # this share of ordinary spectra stay below so many σ, once slack is added
USUAL_ROUGHNESS = 0.7  # what noise alone gives
MOST_LEARNED_FROM = 2_000  # spectra: enough for a 99th percentile


class SearchModel(NamedTuple):
    """What the searches for examples have learned of ordinary spectra."""

    slack: Mapping[str, Floats] = {}  # by set: the variance of each example's amount that they seem to have
    hosts: Hosts | None = None


class ExampleSearch(NamedTuple):
    """For the screen: rows of binned light, with the examples of one phenomenon after another."""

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

    def __init__(self, phenomena: Iterable[Phenomenon], library: Library, grid: Grid, lines: LineList) -> None:
        phenomena, self.grid, self._lines = list(phenomena), grid, lines
        patterns = ((each, Pattern.of(each, grid)) for each in phenomena if each.lines)
        self.patterns = [(each, pattern) for each, pattern in patterns if _can_be_seen(pattern, grid)]
        self.templates = [Templates(each, library[each.spectra], grid) for each in phenomena if each.spectra]
        self.narrow_lines = tuple(
            Line(*line[:2])
            for each, _ in self.patterns
            if each.is_at_rest and not each.one_line_is_enough
            for line in each.lines
        )
        """Those that a phenomenon may put at their own wavelengths, such as the coronal ones."""
        self._searched_patterns = [(each, pattern) for each, pattern in self.patterns if each.is_searched_for]
        self._searched_templates = [each for each in self.templates if each.phenomenon.is_searched_for]
        self.searched_for = [each for each, _ in self._searched_patterns]
        self.searched_for += [each.phenomenon for each in self._searched_templates]
        """In the order in which `run_searches` gives their significances."""

    def learn(self, misfit: Misfit, batch: Batch) -> SearchModel:
        """From ordinary spectra. An example gets the least slack that makes its matches as rare as noise would."""
        sets = {str(each.phenomenon.spectra): each.at_rest for each in self._searched_templates}
        if not sets:
            return SearchModel()
        step = -(-len(batch) // MOST_LEARNED_FROM)
        rows, light = list(zip(batch.flux[::step], batch.ivar[::step], strict=True)), np.vstack(list(sets.values()))
        score, information = np.stack([broad_evidence(scan_row(misfit, *row), light) for row in rows], axis=1)
        needed = ((score.clip(0) / ORDINARY) ** 2 - information) / information.clip(1) ** 2
        slack = np.nanquantile(needed, SLACK_QUANTILE, axis=0).clip(0).astype(np.float32)
        bins = Bins.on(self.grid, self._lines, misfit.split.guide)
        return SearchModel(
            dict(zip(sets, np.split(slack, np.cumsum([len(each) for each in sets.values()])), strict=False)),
            Hosts.learn(*np.stack([bins.measure(*row) for row in rows], axis=1)),
        )

    def searches(self, misfit: Misfit, model: SearchModel) -> Searches:
        template, searched = misfit.split.template, self._searched_templates
        typical = scan_row(misfit, template, np.full_like(template, RANKING_SNR**2))
        light = np.vstack([np.empty((0, len(typical.broad))), *(each.at_rest for each in searched)], dtype=np.float32)
        slack = np.hstack([[], *(model.slack[str(each.phenomenon.spectra)] for each in searched)], dtype=np.float32)
        penalty = np.hstack([[], *(each.penalties for each in searched)], dtype=np.float32)
        information = broad_evidence(typical, light)[1]
        ranking = (information + slack * information**2) ** -0.5 / (1 + penalty / 32)
        ends = np.cumsum([0, *(len(each.examples) for each in searched)])
        examples = ExampleSearch(light, slack, penalty, ranking.astype(np.float32), ends)
        return Searches(_packed([pattern for _, pattern in self._searched_patterns]), examples)

    def odds(self, misfit: Misfit, model: SearchModel) -> dict[Phenomenon, Odds]:
        """For each phenomenon whose examples are searched for."""
        if not model.hosts:
            return {}
        bins, odds = Bins.on(self.grid, self._lines, misfit.split.guide), {}
        for templates in self._searched_templates:
            rivals = [pattern for each, pattern in self.patterns if each.name in templates.phenomenon.rivals]
            odds[templates.phenomenon] = Odds(templates, rivals, model.hosts, bins)
        return odds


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
        found[len(searches.patterns.numbers) + n] = _screen(searches.examples, start, stop, scan)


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
def _screen(examples: ExampleSearch, start: int, stop: int, scan: Scan) -> float:
    """The best example's significance in the scan, which says whether the spectrum is worth weighing."""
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
