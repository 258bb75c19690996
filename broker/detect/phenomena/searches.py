"""The searches that run on every spectrum: one significance for each phenomenon that has a part in some test."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from broker.detect.misfit.scan import Scan, response
from broker.detect.misfit.split import BIN
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import Library
from broker.detect.phenomena.patterns import Pattern, search
from broker.detect.phenomena.templates import Templates, broad_evidence, evidence_for
from broker.jit import kernel
from broker.jit.sums import dot
from broker.spectra.grid import Grid
from broker.spectra.lines import Line
from broker.support.arrays import Floats, Ints

SHORTLIST = 5  # examples that are tested in full, of those that a quick ranking favours
WORTH_A_RIVAL = 2.5  # σ; below this a match raises no alert, whatever else might fit
LEAD = 1.05  # times the best rival's significance
RIVAL_WIDTHS = 5
SLACK_QUANTILE, ORDINARY = 0.99, 2.33  # this share of ordinary spectra stay below so many σ, once slack is added
USUAL_MISFIT = 0.65  # the broad χ² of a bin that noise alone gives, since outlying pixels count less
USUAL_ROUGHNESS = 0.7  # what noise alone gives
RANKING_SNR = 12  # the quick ranking is made for spectra of about this S/N, where the search is hardest


class ExampleSearch(NamedTuple):
    """Rows of binned light: the examples of one phenomenon after another, each followed by its rivals."""

    light: Floats
    slack: Floats  # the variance of the amplitude that ordinary objects seem to have
    penalty: Floats
    ranking: Floats  # what turns a score into a rough significance
    bounds: Ints  # for each phenomenon, where its examples begin, where its rivals begin, and where they end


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

    def __init__(self, phenomena: Iterable[Phenomenon], library: Library, grid: Grid) -> None:
        phenomena, self.grid = list(phenomena), grid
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

    def learn_slack(self, scans: Iterable[Scan]) -> dict[str, Floats]:
        """For each example, the least slack that makes a match in ordinary spectra as rare as noise alone would."""
        sets = {str(each.phenomenon.spectra): each.at_rest for each in self._searched_templates}
        if not sets:
            return {}
        light = np.concatenate(list(sets.values()))
        score, information = np.array([broad_evidence(scan, light) for scan in scans]).transpose(1, 0, 2)
        needed = ((score.clip(0) / ORDINARY) ** 2 - information) / information.clip(1) ** 2
        slack = np.nanquantile(needed, SLACK_QUANTILE, axis=0).clip(0).astype(np.float32)
        return dict(zip(sets, np.split(slack, np.cumsum([len(each) for each in sets.values()])), strict=False))

    def searches(self, slack: Mapping[str, Floats], typical: Scan) -> Searches:
        """`typical` is the scan of an ordinary spectrum at RANKING_SNR. Examples with no `slack` get none."""
        return Searches(_packed([pattern for _, pattern in self._searched_patterns]), self._examples(slack, typical))

    def _examples(self, slacks: Mapping[str, Floats], typical: Scan) -> ExampleSearch:
        lights: list[Floats] = [np.empty((0, len(typical.broad)))]
        variances: list[Floats] = [np.empty(0)]
        penalties, bounds = variances.copy(), [0]
        for templates in self._searched_templates:
            phenomenon, examples = templates.phenomenon, templates.at_rest
            rivals = [
                row for each, pattern in self.patterns if each.name in phenomenon.rivals for row in self._drawn(pattern)
            ]
            lights += [examples, np.reshape(rivals, (-1, examples.shape[1]))]
            variances += [slacks.get(str(phenomenon.spectra), np.zeros(len(examples))), np.zeros(len(rivals))]
            penalties += [templates.penalties, np.zeros(len(rivals))]
            bounds += [bounds[-1] + len(examples), bounds[-1] + len(examples) + len(rivals)]
        light, slack, penalty = (np.concatenate(each, dtype=np.float32) for each in (lights, variances, penalties))
        information = broad_evidence(typical, light)[1]
        ranking = (information + slack * information**2) ** -0.5 / (1 + penalty / 32)
        return ExampleSearch(light, slack, penalty, ranking.astype(np.float32), np.array(bounds))

    def _drawn(self, pattern: Pattern) -> Sequence[Floats]:
        """A pattern at rest in the scan's broad bins, at several widths."""
        distance = np.arange(BIN / 2, self.grid.size + BIN / 2, BIN) - pattern.centres[:, None]
        widths = np.hypot(np.geomspace(*pattern.widths, RIVAL_WIDTHS), BIN / 3)
        return [pattern.heights @ np.exp(-0.5 * (distance / width) ** 2) for width in widths]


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
    for n in range(len(searches.examples.bounds) // 2):
        start, rivals, stop = searches.examples.bounds[2 * n : 2 * n + 3]
        found[len(searches.patterns.numbers) + n] = _match(searches.examples, start, rivals, stop, scan)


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
def _match(examples: ExampleSearch, start: int, rivals: int, stop: int, scan: Scan) -> float:
    """The best example's significance. It is less where much else misfits, and nothing where a rival fits as well."""
    gain, rough = response(scan), np.empty(rivals - start, np.float32)
    weighted, misfit, bins = np.empty_like(gain), 0.0, 0
    for b in range(len(gain)):
        weighted[b] = gain[b] * scan.shape.weighted[b]
        if scan.shape.weights[b] > 0:
            misfit, bins = misfit + scan.shape.weighted[b] ** 2 / scan.shape.weights[b], bins + 1
    for coefficient in scan.shape.fit.coefficients:
        misfit += coefficient * coefficient
    for n in range(start, rivals):
        rough[n - start] = dot(examples.light[n], weighted) * examples.ranking[n]
    best = explained = 0.0  # both as χ²
    for _ in range(min(SHORTLIST, len(rough))):
        n = start + int(rough.argmax())
        rough[n - start] = -np.inf
        score, information = evidence_for(scan, gain, examples.light[n])
        if score > 0:
            best = max(best, score * score / (information + examples.slack[n] * information**2) - examples.penalty[n])
            explained = max(explained, score * score / information)
    for n in range(rivals, stop if best > WORTH_A_RIVAL**2 else rivals):
        score, information = evidence_for(scan, gain, examples.light[n])
        if score > 0 and (LEAD * score) ** 2 / information > explained:
            return 0.0
    return math.sqrt(best / math.sqrt(max((misfit - explained) / max(bins, 1) / USUAL_MISFIT, 1)))
