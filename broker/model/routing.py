"""Which of a version's populations judges a spectrum."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from broker.model.population import Population
from broker.records.assessment import Flag
from broker.spectra.classes import GALAXY, QSO, STAR, class_name
from broker.spectra.instruments import doubts_redshift, survey_name
from broker.spectra.observation import Observation

FAR_REDSHIFT = 0.15  # of 1 + z beyond the training range, which moves a fifth of the grid past a survey's end
FAR_FOR_A_STAR = 0.01  # 3,000 km/s, which no star of the Milky Way reaches


class Route(NamedTuple):
    population: Population
    doubts: dict[Flag, str]
    """How the spectrum lies outside what the population was calibrated on, so that looking strange means little."""
    broad_lines_expected: bool = False


class Router:
    def __init__(self, populations: Iterable[Population]) -> None:
        self._populations = sorted(populations, key=lambda each: -each.summary.training.spectra)
        self.classes = tuple(dict.fromkeys(name for each in self._populations for name in each.summary.classes))
        self._candidates = lru_cache(maxsize=256)(self._of_class_and_survey)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A model can be sent to another process, without this cache."""
        return Router, (self._populations,)

    def routes(self, spectrum: Observation) -> list[Route]:
        """One route, or none if no population is for its class, or several to choose from if it has no class."""
        declared = class_name(spectrum.spectral_class)
        if declared is None:
            routes = [route for name in self.classes if (route := self._route(spectrum, name))]
            forgiven = (
                {Flag.UNFAMILIAR_REDSHIFT} if doubts_redshift(spectrum.survey, spectrum.redshift_warning) else set()
            )
            return [route for route in routes if route.doubts.keys() <= forgiven] or [
                min(routes, key=lambda each: len(each.doubts))
            ]
        route = self._route(spectrum, declared)
        if declared == QSO and (not route or route.doubts or _is_nearer_than(route.population, spectrum)):
            as_galaxy = self._route(spectrum, GALAXY)
            if as_galaxy and not as_galaxy.doubts:
                return [as_galaxy._replace(broad_lines_expected=True)]
        return [route] if route else []

    def _route(self, spectrum: Observation, spectral_class: str) -> Route | None:
        candidates, of_its_survey = self._candidates(spectral_class, survey_name(spectrum.survey))
        if not candidates:
            return None
        z, doubts = spectrum.redshift or 0, {}
        population = min(candidates, key=lambda each: _beyond_range(each, z))
        if not of_its_survey:
            known = ", ".join(dict.fromkeys(name for each in candidates for name in each.summary.training.surveys))
            doubts[Flag.UNFAMILIAR_SURVEY] = f"the model was trained on {known}, not {spectrum.survey}"
        if not suits_redshift(population, z):
            trained = "{:g} to {:g}".format(*population.summary.training.redshift_range)
            doubts[Flag.UNFAMILIAR_REDSHIFT] = f"the model was trained at redshifts {trained}, far from {z:.3g}"
        return Route(population, doubts)

    def _of_class_and_survey(self, spectral_class: str, survey: str) -> tuple[list[Population], bool]:
        """The populations that come nearest, and whether they suit the survey. All suit a spectrum that names none."""
        of_class = [each for each in self._populations if spectral_class in each.summary.classes]
        own = [each for each in of_class if survey in each.summary.training.surveys]
        unnamed = [each for each in of_class if not each.summary.training.surveys]
        return own or unnamed or of_class, bool(own or unnamed or not survey)


def suits_redshift(population: Population, z: float) -> bool:
    return _beyond_range(population, z) <= (FAR_FOR_A_STAR if population.summary.classes == (STAR,) else FAR_REDSHIFT)


def _beyond_range(population: Population, z: float) -> float:
    """By what share 1 + z lies outside the population's training range."""
    low, high = population.summary.training.redshift_range
    return max((1 + low) / (1 + z), (1 + z) / (1 + high), 1) - 1 if z > -1 else math.inf


def _is_nearer_than(population: Population, spectrum: Observation) -> bool:
    return (spectrum.redshift or 0) < population.summary.training.redshift_range[0]
