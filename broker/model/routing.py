"""Which population judges a spectrum, and at which redshift."""

import math
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from broker.detect.archetypes.finder import Candidate, Finder
from broker.model.forgiving import COARSE_BELOW, NAMES, forgiving_name, forgiving_population
from broker.model.population import Population
from broker.model.recipe import Recipe
from broker.records.assessment import Flag
from broker.spectra.classes import GALAXY, QSO, STAR, TRANSIENT, class_name, noun
from broker.spectra.cleaning import sound_pixels
from broker.spectra.instruments import doubts_redshift, survey_name
from broker.spectra.native import native_pixels
from broker.spectra.observation import usable_redshift
from broker.spectra.resolution import good_range, resolving_power, span
from broker.spectra.spectrum import Spectrum

FAR_REDSHIFT = 0.15  # of 1 + z beyond the training range, which moves a fifth of the grid past a survey's end
FAR_FOR_A_STAR = 0.01  # 3,000 km/s, which no star of the Milky Way reaches
ALIKE = 0.7  # the least ratio of two resolving powers that may be one instrument's
COARSEST, SHORTEST = 30, 0.16  # a resolving power and a span, below which no feature can be told from the continuum
# Where a spectrum that declares no class is tried as each. Nearer quasars are galaxies with broad lines.
USUAL_REDSHIFTS = {GALAXY: (-0.01, 2.0), QSO: (0.3, 6.5), STAR: (-0.01, 0.0025)}


class OutOfScope(Exception):
    """No population can judge a spectrum, for the reason given."""


class Reading(NamedTuple):
    """One way to take a spectrum."""

    population: Population
    redshift: float
    flags: tuple[Flag, ...] = ()
    found: Candidate | None = None  # where the redshift is not the sender's
    is_tentative: bool = False  # The population may be another instrument's, so an alert needs a forgiving one's word.
    resolution: float | None = None  # where its lines show a lower one than its pixels

    @property
    def is_forgiving(self) -> bool:
        return self.population.name in NAMES


class Router:
    """Among a version's own populations and, if it is `forgiving`, those that ship with the package."""

    def __init__(self, populations: Iterable[Population], recipe: Recipe, *, forgiving: bool) -> None:
        self._own = sorted(populations, key=lambda each: -each.summary.training.spectra)
        self._recipe, self._is_forgiving = recipe, forgiving
        self._by_kind: dict[tuple[str, str | None], list[Population]] = {}
        for each in self._own:
            for kind in product(each.summary.classes, each.summary.training.surveys or [None]):
                self._by_kind.setdefault(kind, []).append(each)
        self._shipped: dict[str, Population] = {}

    def first(self, spectrum: Spectrum) -> Reading:
        """As the sender declared it, or else as it fits best. Raises OutOfScope or a Rejection."""
        declared, z = class_name(spectrum.spectral_class), usable_redshift(spectrum.redshift)
        power, classes = resolving_power(spectrum), self._recipe.selection.classes
        if declared and declared not in classes:
            if not (self._is_forgiving and TRANSIENT.match(declared)):
                raise OutOfScope(f"declared {spectrum.spectral_class}, and the model knows {', '.join(classes)}")
            declared = None
        if power < COARSEST:
            native_pixels(spectrum)  # Pixels that are no spectrum at all are rejected.
            raise OutOfScope(f"too coarse to show anything: a resolving power of {power:.0f}, and {COARSEST} is needed")
        if z is not None:
            for name in [declared] if declared else self._likeliest_classes(spectrum, z):
                if reading := self._reading(spectrum, name, z, power):
                    return reading
            if not (self._is_forgiving or doubts_redshift(spectrum.survey, spectrum.redshift_warning)):
                raise self._unfamiliar(spectrum, declared, z)
        if not (candidates := finder_for(spectrum).find()):
            raise _too_short(spectrum)
        for candidate in candidates if self._is_forgiving else candidates[:1]:  # It may be a transient, like none.
            if reading := self.as_found(spectrum, candidate):
                return reading
        raise self._unfamiliar(spectrum, candidates[0].spectral_class, candidates[0].redshift)

    def as_found(self, spectrum: Spectrum, found: Candidate) -> Reading | None:
        reading = self._reading(spectrum, found.spectral_class, found.redshift, resolving_power(spectrum))
        return reading and reading._replace(found=found, resolution=spectrum.resolution)

    def forgivingly(self, spectrum: Spectrum, reading: Reading, power: float) -> Reading | None:
        """The same reading by a forgiving population, if there is another for this resolving power."""
        flags = (Flag.UNFAMILIAR_SURVEY,) if reading.is_tentative else reading.flags
        other = self._forgiving(spectrum, reading.population.spectral_class, reading.redshift, power, flags)
        return other._replace(found=reading.found) if other and other.population is not reading.population else None

    def _likeliest_classes(self, spectrum: Spectrum, z: float) -> list[str]:
        ranges = {name: USUAL_REDSHIFTS.get(name, (z, z)) for name in self._recipe.selection.classes}
        possible = [name for name, (low, high) in ranges.items() if low <= z <= high] or list(ranges)
        fitting = [each.spectral_class for each in finder_for(spectrum).find(z)] if len(possible) > 1 else []
        return sorted(possible, key=[*fitting, *possible].index)

    def _reading(self, spectrum: Spectrum, spectral_class: str, z: float, power: float) -> Reading | None:
        survey = survey_name(spectrum.survey)
        own, unnamed = self._by_kind.get((spectral_class, survey), []), self._by_kind.get((spectral_class, None), [])
        suiting = (
            own or unnamed or ([] if survey else [each for each in self._own if spectral_class in each.summary.classes])
        )
        if self._is_forgiving:
            suiting = [each for each in suiting if ALIKE <= _sharpness(each, power) <= (math.inf if own else 1 / ALIKE)]
        if near := [each for each in suiting if _suits_redshift(each, z)]:
            best = (
                near[0]
                if len(near) == 1
                else min(near, key=lambda each: (_beyond_range(each, z), abs(math.log(_sharpness(each, power)))))
            )
            may_be_too_coarse = best.summary.resolving_power is None and power < COARSE_BELOW
            return Reading(best, z, is_tentative=not (own or unnamed) or may_be_too_coarse)
        flag = Flag.UNFAMILIAR_REDSHIFT if suiting else Flag.UNFAMILIAR_SURVEY
        return self._forgiving(spectrum, spectral_class, z, power, (flag,))

    def _forgiving(
        self, spectrum: Spectrum, spectral_class: str, z: float, power: float, flags: tuple[Flag, ...]
    ) -> Reading | None:
        if not self._is_forgiving or (name := forgiving_name(spectral_class, power)) not in NAMES:
            return None
        if span(spectrum) < SHORTEST:
            raise _too_short(spectrum)
        if name not in self._shipped:
            self._shipped[name] = forgiving_population(name, self._recipe, self._own[0].phenomena)
        return Reading(self._shipped[name], z, flags) if _suits_redshift(self._shipped[name], z) else None

    def _unfamiliar(self, spectrum: Spectrum, spectral_class: str | None, z: float) -> OutOfScope:
        objects, survey = noun(spectral_class or "", plural=True), spectrum.survey or "no named survey"
        known = ", ".join(each.name for each in self._own)
        return OutOfScope(f"the model has no population for {objects} of {survey} at z = {z:.3g}, only {known}")


def finder_for(spectrum: Spectrum) -> Finder:
    return Finder(*sound_pixels(spectrum), resolving_power(spectrum), spectrum.flux_calibrated)


def _too_short(spectrum: Spectrum) -> OutOfScope:
    first, last = good_range(spectrum)
    return OutOfScope(
        f"too little of the optical range to show anything: its good pixels span {first:.0f} to {last:.0f} Å"
    )


def _sharpness(population: Population, power: float) -> float:
    """A resolving power beside that of the population's spectra."""
    return power / (population.summary.resolving_power or power)


def _suits_redshift(population: Population, z: float) -> bool:
    """A quasar much nearer than the others shows its host, which they do not."""
    if population.spectral_class == QSO and z < min(population.summary.training.redshift_range[0], 0.3) - 0.05:
        return False
    return _beyond_range(population, z) <= (FAR_FOR_A_STAR if population.spectral_class == STAR else FAR_REDSHIFT)


def _beyond_range(population: Population, z: float) -> float:
    """By what share 1 + z lies outside the population's training range."""
    low, high = population.summary.training.redshift_range
    return max((1 + low) / (1 + z), (1 + z) / (1 + high), 1) - 1
