"""Find the populations among the training spectra, and choose a grid for each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from broker.model.forgiving import NAMES, forgiving_name, forgiving_population
from broker.model.manifest import Scope, Shortfall
from broker.model.phenomena import Phenomena
from broker.model.population import Population, preprocessing_for
from broker.model.recipe import PopulationRecipe, Recipe
from broker.model.training.shards import Shard
from broker.model.training.training_set import TrainingSet
from broker.spectra.classes import GALAXY, QSO, population_name
from broker.spectra.faults import Fault
from broker.spectra.grid import MIN_PIXELS, Grid
from broker.spectra.lines import lines_of
from broker.spectra.objects import object_labels
from broker.support.arrays import Bools, Floats
from broker.support.errors import BrokerError, Cause

MIN_OBJECTS = 50  # to learn a shape: ten for each fold of the calibration
FEWEST_TO_BORROW, ENOUGH_ALONE = 20, 130  # objects, and objects at each wavelength below which borrowing is better
WIDEST_RANGE = 1.4  # in 1 + z. The ends of a wider range share less than two thirds of their wavelengths.
ENOUGH_TO_SPLIT = 1_000  # spectra on each side; fewer calibrate better together, on a wider grid
OBSERVERS, OBSERVER_SHARE = 15, 0.05  # a grid keeps the pixels that at least so many spectra reach
PAPERS_GRID_SUITS = 0.8  # the share of it that most galaxies must cover
BLUEST_FOR_QUASARS = 1050  # Å; bluer than this, only the gas in front of a quasar shows
END_PIXELS = 5  # full coverage needs one good pixel this near each end of the grid


class Members(NamedTuple):
    """A population, and the spectra that it is to learn from."""

    scope: Scope
    spectra: TrainingSet
    components: int | None
    lender: Population | None = None  # whose shape it borrows


class Census(NamedTuple):
    populations: list[Members]  # the largest first
    shortfalls: list[Shortfall]
    left_out: Counter[str]


def take_census(shards: Sequence[Shard], recipe: Recipe) -> Census:
    """Raises if no population has enough objects."""
    left_out: Counter[str] = Counter()
    for shard in shards:
        left_out.update(shard.left_out)
        left_out.update(cause for _, cause, _ in shard.refused)
    populations, shortfalls = [], []
    for asked, spectra in _groups(_distinct(TrainingSet.of(shards, recipe.preprocessing), left_out), recipe, left_out):
        if not len(spectra):
            shortfalls.append(Shortfall(name=str(asked.name), objects=0, more_needed=MIN_OBJECTS))
            continue
        scope = _scope(asked, spectra, recipe)
        if lender := _lender(asked, scope, spectra, recipe):
            coverage = _usual_coverage(spectra, _first_pixel(lender.grid, recipe.preprocessing.grid), lender.grid.size)
            scope = scope.model_copy(update={"grid": lender.grid, "usual_coverage": coverage})
        needed = FEWEST_TO_BORROW if lender else MIN_OBJECTS
        spectra = _usable(on_grid_of(scope, spectra, recipe), recipe, left_out)
        objects = len(np.unique(spectra.column("object")[~spectra.column("alerted")]))
        if objects >= needed:
            populations.append(Members(scope, spectra, asked.components or recipe.components, lender))
        else:
            shortfalls.append(Shortfall(name=scope.name, objects=objects, more_needed=needed - objects))
            left_out["without a model"] += len(spectra)
    shortfalls.sort(key=lambda each: each.more_needed)
    if not populations:
        raise BrokerError(_too_few(shortfalls, left_out))
    if repeated := [name for name, count in Counter(each.scope.name for each in populations).items() if count > 1]:
        raise BrokerError(f"two populations would be called {repeated[0]}: give each a name and a survey in the recipe")
    return Census(sorted(populations, key=lambda each: -len(each.spectra)), shortfalls, +left_out)


def _too_few(shortfalls: list[Shortfall], left_out: Counter[str]) -> str:
    has = str(sum(each.objects for each in shortfalls))
    if len(shortfalls) > 1:
        has = "no such number of one class and survey: " + ", ".join(f"{s.objects} {s.name}" for s in shortfalls)
    del left_out["without a model"]
    reasons = "".join(f"; left out {number:,}: {reason}" for reason, number in (+left_out).most_common())
    reasons += ". Give their redshifts with --catalog" * bool(left_out[Cause.BAD_REDSHIFT])
    needed = min((each.objects + each.more_needed for each in shortfalls), default=FEWEST_TO_BORROW)
    return f"training needs usable spectra of at least {needed} objects, and has {has}{reasons}"


def _distinct(spectra: TrainingSet, left_out: Counter[str]) -> TrainingSet:
    """The first of each set of identical spectra, with the objects labelled."""
    first = np.zeros(len(spectra), bool)
    first[np.unique(spectra.column("content"), return_index=True)[1]] = True
    left_out["duplicate"], spectra = int((~first).sum()), spectra.where(first)
    if len(spectra):
        spectra.note("object", object_labels(spectra.column("identity")))
    return spectra


def _groups(
    spectra: TrainingSet, recipe: Recipe, left_out: Counter[str]
) -> Iterator[tuple[PopulationRecipe, TrainingSet]]:
    """Each spectrum goes to the first population that takes it. Each comes with its name and survey filled in."""
    for asked in recipe.populations or [PopulationRecipe(spectral_class=name) for name in recipe.selection.classes]:
        (low, high), before = asked.redshifts or (-np.inf, np.inf), len(spectra)
        for survey in sorted(spectra.tally("survey")) if asked.survey is None else [asked.survey]:
            z = spectra.column("redshift")
            taken = _having(spectra, "class", asked.spectral_class) & _having(spectra, "survey", survey)
            taken &= (z >= low) & (z <= high)
            members, spectra = spectra.where(taken), spectra.where(~taken)
            name = population_name(survey, asked.spectral_class)
            if not len(members):
                continue
            if recipe.populations:
                suffix = f"-z{low:g}" if asked.redshifts and len(recipe.populations) > 1 else ""
                yield asked.model_copy(update={"name": asked.name or name + suffix}), members
                continue
            z = members.column("redshift")
            for start, stop in pairwise([-np.inf, *(cuts := _cuts(np.sort(z))), np.inf]):
                suffix = f"-z{max(start, 0):g}" if cuts else ""
                yield asked.model_copy(update={"name": name + suffix}), members.where((z >= start) & (z < stop))
        if recipe.populations and len(spectra) == before:
            name = asked.name or population_name(asked.survey or "", asked.spectral_class)
            yield asked.model_copy(update={"name": name}), spectra.where(np.zeros(before, bool))
    left_out["in none of the recipe's populations"] = len(spectra)


def _having(spectra: TrainingSet, name: str, text: str) -> Bools:
    """Compared a shard at a time, since a column of text for millions of rows would be large."""
    return np.concatenate([np.empty(0, bool), *(part.column(name) == text for part in spectra.parts)])


def _cuts(z: Floats) -> list[float]:
    """The redshifts that divide some sorted ones into ranges that are each narrow or small."""
    low, high = 1 + np.quantile(z, [0.005, 0.995])
    if high / low <= WIDEST_RANGE or len(z) < 2 * ENOUGH_TO_SPLIT:
        return []
    cut = round(float(np.clip(np.sqrt(low * high) - 1, z[ENOUGH_TO_SPLIT - 1], z[-ENOUGH_TO_SPLIT])), 2)
    below = int(np.searchsorted(z, cut))
    return [*_cuts(z[:below]), cut, *_cuts(z[below:])] if min(below, len(z) - below) > ENOUGH_TO_SPLIT // 2 else []


def _scope(asked: PopulationRecipe, spectra: TrainingSet, recipe: Recipe) -> Scope:
    lattice, starts = recipe.preprocessing.grid, spectra.column("start")
    stops = starts + spectra.column("length")

    coverage = 1.0
    if asked.grid:
        start = _first_pixel(asked.grid, lattice)
        grid = asked.grid if asked.grid == lattice else lattice.part(start, start + asked.grid.size)
    elif lattice != Grid() or (
        asked.spectral_class == GALAXY and _usual_coverage(spectra, 0, lattice.size) >= PAPERS_GRID_SUITS
    ):
        grid = lattice
    else:
        observers = min(max(OBSERVERS, int(OBSERVER_SHARE * len(starts))), (len(starts) + 1) // 2)
        start, stop = int(np.sort(starts)[observers - 1]), int(np.sort(stops)[-observers])
        start = max(start, int(lattice.pixel(BLUEST_FOR_QUASARS))) if asked.spectral_class == QSO else start
        stop = max(stop, start + MIN_PIXELS)
        grid, coverage = lattice.part(start, stop), _usual_coverage(spectra, start, stop - start)
    return Scope(
        name=asked.name or "",
        classes=(asked.spectral_class,),
        grid=grid,
        usual_coverage=coverage,
        min_snr=asked.min_snr or recipe.preprocessing.min_snr,
        lines=asked.lines or lines_of(asked.spectral_class),
        resolving_power=round(float(np.quantile(spectra.column("resolving_power"), 0.1))),
    )


def _usual_coverage(spectra: TrainingSet, start: int, size: int) -> float:
    firsts = spectra.column("start") - start
    covered = (firsts + spectra.column("length")).clip(0, size) - firsts.clip(0, size)
    return round(max(float(np.median(covered)) / size, 0.01), 3)


def _lender(asked: PopulationRecipe, scope: Scope, spectra: TrainingSet, recipe: Recipe) -> Population | None:
    """The shipped population that a small or wide set borrows from, unless the recipe wants what that lacks."""
    name, settings = forgiving_name(asked.spectral_class, scope.resolving_power or np.inf), recipe.preprocessing
    is_usual = settings.grid == Grid() and settings.mask_artefacts and recipe.rare_share < 1
    is_small = len(np.unique(spectra.column("object"))) * scope.usual_coverage < ENOUGH_ALONE
    if not (is_small and is_usual and name in NAMES) or asked.grid or asked.lines or recipe.phenomena:
        return None
    return forgiving_population(name, recipe, Phenomena((), {}))


def _first_pixel(grid: Grid, lattice: Grid) -> int:
    return round(float(lattice.pixel(grid.first)))


def on_grid_of(scope: Scope, spectra: TrainingSet, recipe: Recipe) -> TrainingSet:
    first_pixel = _first_pixel(scope.grid, recipe.preprocessing.grid)
    return replace(spectra, settings=preprocessing_for(scope, recipe), first_pixel=first_pixel)


def _usable(spectra: TrainingSet, recipe: Recipe, left_out: Counter[str]) -> TrainingSet:
    """Those that have enough signal on enough of their grid, and that the recipe wants."""
    snrs, kept = [], []
    for batch in spectra.batches():
        whole = batch.mask[:, :END_PIXELS].any(axis=1) & batch.mask[:, -END_PIXELS:].any(axis=1)
        keep = np.ones(len(batch), bool)
        for reason, unfit in (
            (str(Cause.LOW_COVERAGE), batch.coverage < spectra.settings.min_coverage),
            ("no signal", batch.faults & Fault.NO_SIGNAL > 0),
            ("short of full coverage", ~whole & recipe.selection.full_coverage),
        ):
            left_out[reason] += int((keep & unfit).sum())
            keep &= ~unfit
        snrs.append(batch.snr.astype(np.float32))
        kept.append(keep)
    spectra.note("snr", np.concatenate(snrs))
    spectra = spectra.where(np.concatenate(kept))
    if (most := recipe.selection.brightest) and len(spectra) > most:
        left_out["not among the brightest"] += len(spectra) - most
        spectra = spectra.where(np.argsort(np.argsort(-spectra.column("snr"), kind="stable")) < most)
    return spectra
