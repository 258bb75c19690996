"""Say what a novel spectrum looks like: the known thing that accounts for it, or else that nothing does."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from broker.detect.calibration import combined
from broker.detect.misfit.scan import Misfit, Scan, scan_row
from broker.detect.phenomena.contest import (
    LEAST_GAIN,
    ONE_FEATURE,
    Contender,
    forgiving,
    leftover,
    leftover_beyond,
    ranked,
    strongest_feature,
)
from broker.detect.phenomena.definitions import BROAD_LINES, UNEXPLAINED, WRONG_REDSHIFT, Phenomenon
from broker.detect.phenomena.proposals import proposals
from broker.model.novelty_tests import Measured
from broker.model.population import Population
from broker.model.redshifts import OtherRedshift, better_redshift
from broker.records.assessment import Match
from broker.spectra.preprocess import Batch
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats

SIMPLER = 0.8  # the share of a rival's gain that another redshift needs, since it takes only one object
STILL_NOVEL = 0.002  # a p-value that what is left must be above, for the spectrum to count as explained
RELIEF = 3.0  # and the factor by which a small p-value must have risen
NO_LONGER_SMALL = 0.03
# Where one thing has this share of the light and leaves under this share of the misfit, the spectrum is of that thing.
ALL_OF_IT, MOSTLY = 0.7, 0.4
SURELY_THERE = 40.0  # χ² that a known thing must explain, to be mentioned beside something unexplained
NEAREST_GALAXY = 0.002  # in redshift. Nearer ones are few, and the fastest stars reach this.
FAINT_LINES = 0.3  # of the continuum; emission below this is not worth marking
MOST_THINGS = 2  # known things in one spectrum, such as coronal lines in an active nucleus
# A phenomenon's own continuum is never all taken out, and what is left of it would raise these.
_NOT_ASKED_AGAIN = ("emission", "extreme_continuum")


class State(NamedTuple):
    """A spectrum, less what has been accounted for so far."""

    row: Batch
    scan: Scan
    misfit: Misfit  # with slack where light was taken out
    found: tuple[Contender, ...] = ()


class Naming(NamedTuple):
    looks_like: str
    match: Match | None = None
    phenomenon: Phenomenon | None = None
    host: Floats | None = None  # the ordinary object, on the spectrum's own grid
    light: Floats | None = None  # of the phenomenon
    lines: tuple[tuple[str, float], ...] = ()  # names and pixels
    left: State | None = None  # where something known was taken out and something unexplained remains


def untouched(row: Batch, population: Population) -> State:
    assert population.examiner
    return State(row, population.examiner.scan(row.flux[0], row.ivar[0]), population.examiner.misfit)


def without_broad_lines(state: State, spectrum: Spectrum, population: Population) -> State:
    """An active nucleus has a continuum and lines, and each may take its own turn."""
    for _ in range(MOST_THINGS):
        taken = {each.proposal.phenomenon for each in state.found}
        wanted = {each for each in _possible(spectrum, population) if each.name == BROAD_LINES} - taken
        if contenders := contest(state, population, wanted):
            state = _after(state, contenders[0], population)
    return state


def name(state: State, spectrum: Spectrum, population: Population, p_value: float) -> Naming:
    """What has been taken out of the `state` already was expected, and is not named."""
    expected, wanted, whole = len(state.found), _possible(spectrum, population), leftover(state.scan)
    if expected:  # An active nucleus has too many kinds of continuum to tell another object's beside it.
        wanted = {each for each in wanted if each.name != BROAD_LINES and (each.lines or each.share)}
    contenders = contest(state, population, wanted)
    other = None if expected else better_redshift(spectrum, state.row, state.scan, population)
    rivals = [each.proposal.phenomenon.name for each in contenders]
    if other and other.gain > LEAST_GAIN:
        if all(_beats(other, each) for each in contenders) and _is_ordinary(other, whole, population):
            return _at_another_redshift(other, state, population, next(iter(rivals), None))
        rivals.insert(sum(each.gain > other.gain for each in contenders), WRONG_REDSHIFT)
    start, first = state, None
    while contenders:
        best, state = contenders[0], _after(state, contenders[0], population)
        first, left = first or state, p_value_of(state, population)
        is_all_of_it = best.remainder.share > ALL_OF_IT and best.gain > (1 - MOSTLY) * whole
        if is_all_of_it or (left > STILL_NOVEL and left > min(RELIEF * p_value, NO_LONGER_SMALL)):
            return _known(state.found[expected:], state, population, rivals)
        wanted -= {best.proposal.phenomenon}
        contenders = contest(state, population, wanted) if len(state.found) < expected + MOST_THINGS else []
    if first and _is_surely_there(first.found[-1], start):
        return Naming(UNEXPLAINED, Match(runner_up=first.found[-1].proposal.phenomenon.name), left=first)
    return Naming(UNEXPLAINED, Match(runner_up=rivals[0]) if rivals else None)


def _is_surely_there(contender: Contender, before: State) -> bool:
    """Whether it explains much, away from the strongest feature that it leaves."""
    after = contender.remainder.scan
    unexplained = strongest_feature(after, ONE_FEATURE)
    return leftover_beyond(before.scan, *unexplained) - leftover_beyond(after, *unexplained) > SURELY_THERE


def _beats(other: OtherRedshift, contender: Contender) -> bool:
    """One object at another redshift is simpler than two. But a galaxy at a redshift of zero is a star."""
    phenomenon = contender.proposal.phenomenon
    if phenomenon.frame == "observer" and other.redshift < NEAREST_GALAXY:
        return False
    return other.gain > contender.gain * (
        SIMPLER if contender.remainder.share < ALL_OF_IT or phenomenon.sharp_features else 1
    )


def _is_ordinary(other: OtherRedshift, whole: float, population: Population) -> bool:
    """Whether the spectrum is no news at the other redshift, or else far less strange than it was."""
    assert population.examiner
    population.examiner(other.row, weighing=False)  # which mends it
    left = p_value_of(untouched(other.row, population), population)
    return left > STILL_NOVEL or leftover(other.scan) < MOSTLY / 2 * whole


def p_value_of(state: State, population: Population) -> float:
    """Of what is left, by the misfit tests. They do not look again for what was taken out."""
    examiner = population.examiner
    assert examiner
    taken = [each.proposal.phenomenon for each in state.found]
    weighing = not any(each.has_a_continuum for each in taken)
    examination = examiner(state.row, mending=False, weighing=weighing, misfit=state.misfit)
    for phenomenon in taken:
        skipped = [phenomenon.statistic]
        if phenomenon.has_a_continuum:
            skipped += [*_NOT_ASKED_AGAIN, *(each.statistic for each in examiner.known.searched_for if each.spectra)]
        examination.statistics.update(dict.fromkeys(skipped, np.zeros(1)))
    measured = Measured(state.row, None, examination)
    return min(
        float(combined(test.log_p(measured), test.share)[0]) for test in population.tests if test.kind == "misfit"
    )


def _possible(spectrum: Spectrum, population: Population) -> set[Phenomenon]:
    """Without a flux calibration, only lines can be told."""
    assert population.examiner
    known = population.examiner.known
    examples = [each.phenomenon for each in known.templates if spectrum.flux_calibrated]
    return {*examples, *(each for each, _ in known.patterns)}


def contest(state: State, population: Population, wanted: set[Phenomenon]) -> list[Contender]:
    examiner, flux, ivar = population.examiner, state.row.flux[0], state.row.ivar[0]
    assert examiner
    proposed = proposals(examiner, state.scan, state.row, wanted, is_remainder=bool(state.found))
    return ranked(proposed, state.misfit, flux, ivar, state.scan)


def _after(state: State, contender: Contender, population: Population) -> State:
    assert population.examiner
    remainder, misfit = contender.remainder, forgiving(state.misfit, contender, population.examiner.at_lines)
    row = replace(state.row, flux=remainder.flux[None], ivar=remainder.ivar[None], snr=state.row.snr / remainder.gain)
    return State(row, scan_row(misfit, remainder.flux, remainder.ivar), misfit, (*state.found, contender))


def _known(found: tuple[Contender, ...], state: State, population: Population, rivals: list[str]) -> Naming:
    """Of two known things, the one that has its own search is the rarer, and gives the name."""
    main = max(found, key=lambda each: bool(each.proposal.phenomenon.share))
    proposal, grid = main.proposal, population.grid
    phenomenon, example = proposal.phenomenon, proposal.example
    others = [*(each.proposal.phenomenon.name for each in found), *rivals]
    redshift = (1 + float(state.row.redshift[0])) * 10 ** (proposal.shift * grid.step) - 1
    is_elsewhere = phenomenon.has_own_redshift or phenomenon.frame == "observer"
    match = Match(
        significance=round(proposal.significance, 1),
        light_share=round(min(main.remainder.share, 1), 3),
        runner_up=next((each for each in others if each != phenomenon.name), None),
        type=(example.type or None) if example else None,
        phase=example.known_phase if example else None,
        velocity=round(proposal.shift * grid.km_s) if phenomenon.lines and not is_elsewhere else None,
        redshift=round(redshift, 5) if is_elsewhere else None,
    )
    host, light = _in_original_units(_model(state.scan, state.misfit), state, population)
    return Naming(phenomenon.name, match, phenomenon, host, light, proposal.lines)


def whole_model(model: Floats, state: State, population: Population) -> Floats:
    """A model of what is left of a spectrum, with all that was taken out put back."""
    host, light = _in_original_units(model, state, population)
    return host + light


def _in_original_units(host: Floats, state: State, population: Population) -> tuple[Floats, Floats]:
    """A model of what is left, and the light that was taken out, on the scale of the spectrum as it came."""
    light: Floats = np.zeros_like(host)
    for remainder in (each.remainder for each in reversed(state.found)):
        host = host / remainder.gain - remainder.filler * population.template
        light = light / remainder.gain + remainder.light
    return host, light


def _at_another_redshift(other: OtherRedshift, state: State, population: Population, rival: str | None) -> Naming:
    grid, pixels = population.grid, np.arange(population.grid.size)
    shift = math.log10((1 + other.redshift) / (1 + state.row.redshift[0])) / grid.step
    match = Match(significance=round(math.sqrt(other.gain), 1), runner_up=rival, redshift=round(other.redshift, 5))
    model = np.interp(pixels - shift, pixels, _model(other.scan, state.misfit))
    observed = state.row.mask[0]
    model *= np.median(state.row.flux[0][observed]) / np.median(model[observed])
    marked = population.lines.strong_emission if other.scan.emission > FAINT_LINES else population.lines.absorption
    lines = tuple(
        (line.name, float(grid.pixel(line.wavelength)) + shift) for line in marked or population.lines.emission
    )
    return Naming(WRONG_REDSHIFT, match, host=model, lines=lines)


def _model(scan: Scan, misfit: Misfit) -> Floats:
    return misfit.split.join(scan.shape.fit.model, scan.lines.fit.model)
