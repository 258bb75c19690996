"""Rival accounts of a strange spectrum, each with the probability that it is the right one."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from broker.detect.accounts.contest import Contender, Remainder, allowing_for, leftover, ranked
from broker.detect.accounts.proposals import A_COLOUR, ONE_FEATURE, Proposer
from broker.detect.archetypes.finder import Candidate
from broker.detect.examination import Examiner
from broker.detect.misfit.scan import Scan
from broker.detect.phenomena.definitions import BROAD_LINES, PROVIDED, UNEXPLAINED, WRONG_REDSHIFT, Phenomenon
from broker.detect.phenomena.searches import is_resolved
from broker.detect.transients.alone import closest_example
from broker.detect.transients.hosted import Hosted
from broker.model import pictures
from broker.model.evidence import LIKELY, Evidence, examine
from broker.model.pictures import Picture
from broker.model.population import MisfitTests
from broker.model.routing import OutOfScope, Router
from broker.spectra.classes import QSO, STAR
from broker.spectra.cleaning import sound_pixels
from broker.spectra.resolution import resolving_power
from broker.support.arrays import Floats

STILL_NOVEL = 0.002  # a p-value that a spectrum must be above at another redshift, to count as ordinary there
SETTLED = 0.9  # once the accounts so far have this much probability, no more are sought
BY_CHANCE = 450.0  # χ² that one ordinary galaxy in ten leaves. A name must explain over half of what lies beyond it.
ALSO_THERE, BESIDE = 45.0, 0.2  # χ², and share of the first thing's, that a second thing must explain
ROUGHNESS = 0.05  # of the best gain: real things miss their examples by about so much
WORTH_NAMING = 3.5  # the supernova search's statistic at odds of one in fifty
DOUBTED = 0.85  # how much of "ordinary" an alert rules out
LEAST_CONFIDENCE = 0.1  # A name that is wrong nine times in ten is worse than none.
ODD_STARS = {"white_dwarf": "white_dwarf", "cataclysmic_variable": "white_dwarf", "carbon_star": "carbon_star"}
BUILT_IN_NAMES = ("tidal_disruption", "white_dwarf", "carbon_star", "active_nucleus", WRONG_REDSHIFT, UNEXPLAINED)


class Account(NamedTuple):
    name: str
    probability: float
    draw: Callable[[], Picture]
    label: str | None = None  # what a summary calls it
    match: Mapping[str, Any] = {}
    """Fields of the match. Here `confidence` is the probability that the type is right, if the name is."""

    @property
    def confidence(self) -> float:
        return float(min(self.probability * self.match.get("confidence", 1), 1))

    @property
    def is_credible(self) -> bool:
        return self.probability > LIKELY and self.confidence > LEAST_CONFIDENCE


def rival_accounts(evidence: Evidence, router: Router) -> list[Account]:
    """The likeliest first. Each family takes its share of the probability that those before it have left."""
    accounts, left = [], 1.0
    for family in _families(evidence, router):
        accounts += [each._replace(probability=each.probability * left) for each in family]
        left *= max(1 - sum(each.probability for each in family), 0)
        if left < 1 - SETTLED and any(each.name == UNEXPLAINED or each.is_credible for each in accounts):
            break
    of_name: Counter[str] = Counter()
    for each in accounts:
        of_name[each.name] += each.probability  # type: ignore[assignment]
    best = {each.name: each for each in sorted(accounts, key=lambda each: each.probability)}
    return [best[name]._replace(probability=probability) for name, probability in of_name.most_common()]


def _families(evidence: Evidence, router: Router) -> Iterator[list[Account]]:
    """Those that say what the whole spectrum is come first. The last always has one that is unexplained."""
    if not ((tests := evidence.population.misfit) and (scan := evidence.scan)):
        yield [Account(UNEXPLAINED, 1, partial(pictures.as_rare, evidence))]
        return
    own = {each.name for each in evidence.population.phenomena.definitions} - {each.name for each in PROVIDED}
    if own:  # No network has learnt to tell a recipe's own phenomena from transients.
        yield [each for each in _as_host(evidence, tests, scan) if each.name in own]
    yield _as_transient(evidence, tests.examiner, scan)
    if moved := _as_found(evidence.elsewhere, evidence, router):
        yield moved
    elif evidence.population.spectral_class == STAR and (star := evidence.likeliest) and star.type in ODD_STARS:
        draw = partial(pictures.as_misfit, evidence, tests, scan, "blue_misfit")
        yield [_odd_star(star, draw)._replace(probability=_given_an_alert(star.probability, 1 - star.probability))]
    added = [_unexplained(evidence, tests, scan)] if evidence.fits_nothing else _as_host(evidence, tests, scan)
    best = max(added, key=lambda each: each.probability)
    is_an_addition = best.name != UNEXPLAINED and best.match.get("light_share", 0) < LIKELY
    if not (is_an_addition or moved or evidence.is_mostly_ordinary):  # A rounded redshift can pass for a sure one.
        yield [each for each in _as_found(evidence.rival, evidence, router) if each.name == WRONG_REDSHIFT]
    yield added


def _as_found(found: Candidate | None, evidence: Evidence, router: Router) -> list[Account]:
    """Of another class or at another redshift, where it is ordinary or has accounts of its own."""
    try:
        reading = found and router.as_found(evidence.spectrum, found)
    except OutOfScope:
        return []
    if not (found and reading and isinstance(other := examine([evidence.spectrum], [reading])[0], Evidence)):
        return []
    is_ordinary = other.p_value > STILL_NOVEL
    accounts = [_as_ordinary(other, found, evidence)] if is_ordinary else rival_accounts(other, router)
    moved = {"redshift": found.redshift, "redshift_error": found.redshift_error}
    share = found.probability * (1 if is_ordinary else found.share)
    return [each._replace(probability=each.probability * share, match={**moved, **each.match}) for each in accounts]


def _as_transient(evidence: Evidence, examiner: Examiner, scan: Scan) -> list[Account]:
    """In its host or alone, whichever is surer of its type."""
    accounts = [] if evidence.is_mostly_ordinary else [_alone(evidence)]
    is_elsewhere = (
        accounts and accounts[0].probability > LIKELY and evidence.transient.redshift != evidence.reading.redshift
    )
    if examiner.supernovae and not is_elsewhere and evidence.statistic("search.supernova") > WORTH_NAMING:
        whole = Remainder(evidence.row.flux[0], evidence.row.ivar[0], examiner.misfit, scan)
        accounts.append(_hosted(evidence, examiner, whole, examiner.supernovae.weigh(whole.flux, whole.ivar)))
    return sorted(accounts, key=lambda each: each.confidence)[-1:]


def _alone(evidence: Evidence) -> Account:
    found = evidence.transient

    def draw() -> Picture:
        return pictures.as_transient(evidence, found.redshift, closest_example(*sound_pixels(evidence.spectrum), found))

    probability = _given_an_alert(found.probability, (1 - found.probability) * evidence.fits_nothing)
    match = {name: getattr(found, name) for name in ("type", "subtype", "phase", "redshift", "redshift_error")}
    match["confidence"] = found.confidence / max(probability, 1e-9)
    if evidence.reading.found and not found.redshift_error:  # It was typed at its host's redshift.
        match["redshift_error"] = evidence.reading.found.redshift_error
    return Account(found.name, probability, draw, found.name.replace("_", " "), match)


def _hosted(evidence: Evidence, examiner: Examiner, whole: Remainder, found: Hosted) -> Account:
    def draw() -> Picture:
        host = whole.without(found.light)
        return pictures.with_light(evidence, examiner, whole.scan, examiner.model(host.scan) / host.scale, found.light)

    probability = _given_an_alert(found.probability, found.ordinary)
    match = {name: getattr(found, name) for name in ("type", "phase", "significance")}
    match |= {"confidence": found.confidence / max(probability, 1e-9), "light_share": whole.share_of(found.light)}
    in_place = evidence.reading.found.probability if evidence.reading.found else not evidence.elsewhere
    return Account("supernova", probability * in_place, draw, "supernova", match)


def _given_an_alert(probability: float, ordinary: float) -> float:
    """A network also weighs that the spectrum is ordinary. That lowers the confidence, but is no rival for the name."""
    return probability / (1 - DOUBTED * ordinary)


def _as_ordinary(other: Evidence, found: Candidate, declared: Evidence) -> Account:
    """An ordinary object, but not the one that was declared."""
    draw = partial(pictures.as_ordinary, other)
    if found.type in ODD_STARS:
        return _odd_star(found, draw)
    name, label = WRONG_REDSHIFT, "wrong redshift: its lines lie"
    if found.spectral_class != declared.population.spectral_class:
        nucleus = (BROAD_LINES, "an active nucleus") if declared.is_at(found) else ("quasar", "a quasar")
        name, label = {STAR: ("star", "star of the Milky Way"), QSO: nucleus}.get(
            found.spectral_class, (name, "a galaxy")
        )
    return Account(name, 1, draw, label, {"type": found.type or None, "significance": math.sqrt(found.gain)})


def _odd_star(found: Candidate, draw: Callable[[], Picture]) -> Account:
    name = ODD_STARS[found.type]
    match = {"significance": math.sqrt(found.gain), "subtype": None if found.type == name else found.type}
    return Account(name, 1, draw, "a " + found.type.replace("_", " "), match)


def _as_host(evidence: Evidence, tests: MisfitTests, scan: Scan) -> list[Account]:
    """An ordinary object with something added. Each contender's odds follow from the χ² that it explains."""
    examiner, row = tests.examiner, evidence.row
    wanted, shift = _possible(evidence, examiner), float(examiner.shifts(row)[0])

    def contest(left: Remainder, phenomena: list[Phenomenon]) -> list[Contender]:
        return ranked(Proposer(examiner, left.flux, left.scan, shift).proposals(phenomena), left)

    chains = [[each] for each in contest(Remainder(row.flux[0], row.ivar[0], examiner.misfit, scan), wanted)]
    for chain in chains[:1]:  # The best may leave something, or be one of several examples that are blended.
        first = chain[0].proposal.phenomenon
        others = [each for each in wanted if each.lines and each is not first] + [first] * (first.blended > 1)
        while len(chain) < max(first.blended, 2) and (more := contest(allowing_for(chain[-1], examiner), others)):
            if more[0].gain < max(ALSO_THERE, _error_of(chain[0], more[0].light)):
                break
            chain.append(more[0])
    gains = np.array(
        [sum(each.gain for each in chain) for chain in chains] + [max((leftover(scan) - BY_CHANCE) / 2, 0)]
    )
    odds = np.exp((gains - gains.max()) / max(2, ROUGHNESS * gains.max()))
    accounts = [*(_with_things(evidence, tests, scan, chain) for chain in chains), _unexplained(evidence, tests, scan)]
    return [each._replace(probability=float(share)) for each, share in zip(accounts, odds / odds.sum(), strict=True)]


def _error_of(first: Contender, light: Floats) -> float:
    """The χ² that a second light may explain because the first is not exact. Far from that, it is only chance."""
    overlap = abs(light) @ abs(first.light) / (abs(light).sum() * abs(first.light).max())
    return min(BESIDE * first.gain, BY_CHANCE + BESIDE * first.gain * float(overlap))


def _possible(evidence: Evidence, examiner: Examiner) -> list[Phenomenon]:
    """Without a flux calibration only lines can be told, and only those that the instrument resolves."""
    power, known = (
        min(resolving_power(evidence.spectrum), 2 * (evidence.population.summary.resolving_power or math.inf)),
        examiner.known,
    )
    examples = [A_COLOUR, *(each.phenomenon for each in known.templates)] if evidence.spectrum.flux_calibrated else []
    return examples + [each for each, _ in known.patterns if is_resolved(each, power)]


def _unexplained(evidence: Evidence, tests: MisfitTests, scan: Scan, leading: str | None = None) -> Account:
    def draw() -> Picture:
        if evidence.scores.kind == "rare" or not (examination := evidence.measured.examination):
            return pictures.as_rare(evidence)
        return pictures.as_misfit(evidence, tests, scan, leading or tests.general.leading(examination, evidence.index))

    return Account(UNEXPLAINED, 1, draw)


def _with_things(evidence: Evidence, tests: MisfitTests, scan: Scan, chain: list[Contender]) -> Account:
    """Of two known things, the one that has its own search is the rarer, and gives the name."""
    phenomena = [each.proposal.phenomenon for each in chain]
    if phenomena[0] is A_COLOUR or (phenomena[0] is ONE_FEATURE and evidence.scores.kind == "rare"):
        return _unexplained(evidence, tests, scan, "extreme_continuum")
    known = [each for each in chain if each.proposal.phenomenon.name != UNEXPLAINED]
    drawn = next((n for n, each in enumerate(phenomena) if each.name == UNEXPLAINED), len(chain))
    draw = partial(pictures.of_things, evidence, tests.examiner, scan, chain, drawn)
    if len(known) < len(chain):
        beside = known[0].proposal.phenomenon if known else None
        label = f"unexplained, beside {beside.words}" if beside and beside.lines else None
        return Account(UNEXPLAINED, 1, draw, label, {"runner_up": beside.name} if beside else {})
    main = max(chain, key=lambda each: bool(each.proposal.phenomenon.share))
    proposal, phenomenon, grid = main.proposal, main.proposal.phenomenon, tests.examiner.grid
    match: dict[str, Any] = {"significance": proposal.significance}
    if other := next((each.name for each in phenomena if each.name != phenomenon.name), None):
        match["runner_up"] = other
    if phenomenon.has_own_redshift or phenomenon.frame == "observer":
        match["redshift"] = (1 + float(evidence.row.redshift[0])) * 10 ** (proposal.shift * grid.step) - 1
    elif phenomenon.lines:
        match["velocity"] = round(proposal.shift * grid.km_s)
    if phenomenon.spectra or phenomenon.frame == "object":  # A star's lines alone do not say how much light it has.
        match["light_share"] = main.share
    if example := proposal.example:
        match |= {"type": example.type or None, "phase": example.known_phase}
    return Account(phenomenon.name, 1, draw, phenomenon.words, match)
