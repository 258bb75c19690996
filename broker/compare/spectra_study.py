"""The paper's section 5.2 on one's own spectra: what each method ranks highest, and how firmly.

Only the scores, a sample and the leading spectra are ever in memory. Every spectrum is ranked by every method.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from broker.compare import methods
from broker.detect.fisher.em import MIN_MEMBERS, ROOM, default_components, fit_fisher
from broker.detect.fisher.scores import FisherModel, FisherScores
from broker.model.recipe import Recipe
from broker.model.training.census import take_census
from broker.model.training.examples import gather_phenomena
from broker.model.training.shards import Shard
from broker.model.training.trainer import train_population
from broker.model.training.training_set import TrainingSet, flux_blocks
from broker.support.arrays import Floats, Ints
from broker.support.extras import needs_extra

EQ_13, EQ_14, EQ_14_ROOT = "Eq. 13", "Eq. 14", "Eq. 14, root form"
MISFIT, IMPROBABLE = "Misfit", "Log-probability"
OTHERS = {
    "k-NN": methods.nearest_neighbours,
    "Isolation forest": methods.isolation_forest,
    "Unsupervised random forest": methods.unsupervised_forest,
    "PCA reconstruction": methods.pca_reconstruction,
}
# The bands of the paper's Figure 4, as a method and a range of its ranks.
BANDS = ((EQ_13, 0, 175), (EQ_13, 175, 215), (EQ_13, 215, 300), (EQ_14, 0, 100))
# The paper tried 30 to 200. A small set takes the lower rungs.
LADDER, RUNGS = (1, 2, 5, 10, 20, 30, 50, 100, 150, 200), 5
# Spectra that the other methods learn from, and that form the map's background.
SAMPLE = 5_000
GALLERY = 6
# The map is drawn from this many principal components, which spares UMAP most of the noise.
MAP_COMPONENTS = 30


class Entry(NamedTuple):
    spectrum_id: str
    source: str
    redshift: float
    snr: float


class Run(NamedTuple):
    """One mixture, and the order in which its scores put the spectra."""

    size: int
    kept: int
    rankings: dict[str, Ints]


@dataclass(frozen=True)
class SpectraStudy:
    """A spectrum is known by its place among those selected. Rankings hold only the leaders, the strangest first."""

    count: int
    left_out: Counter[str]
    snr: float  # the median
    sampled: int
    top: int
    kept: int
    rankings: dict[str, Ints]
    runs: list[Run]  # the last is the main one, and repeats the K of an earlier one
    entries: dict[int, Entry]  # of every leader
    places: dict[int, Floats]  # on the map, of the leaders and the sample
    wavelength: Floats
    typical: Floats
    fluxes: dict[int, Floats]  # of the gallery

    @cached_property
    def tops(self) -> dict[str, Ints]:
        return {name: ranking[: self.top] for name, ranking in self.rankings.items()}

    @property
    def bands(self) -> dict[str, Ints]:
        """Those of Figure 4 that there are spectra enough for."""
        return {
            f"{name}, ranks {first + 1} to {min(last, self.count)}": self.rankings[name][first:last]
            for name, first, last in BANDS
            if first < self.count
        }

    def median_snr(self, name: str) -> float:
        return float(np.median([self.entries[spectrum].snr for spectrum in self.tops[name]]))

    def finders(self, spectrum: int) -> list[str]:
        """The methods that have a spectrum in their top."""
        return [name for name, top in self.tops.items() if spectrum in top]

    def overlaps(self) -> Ints:
        """How many of their top spectra each two methods share."""
        return _shared(list(self.tops.values()))

    def stability(self, name: str) -> Ints:
        """How many of their top spectra each two runs share, by one score."""
        return _shared([run.rankings[name][: self.top] for run in self.runs])


def study_spectra(shards: Sequence[Shard], recipe: Recipe, top: int, tell: Callable[[str], None]) -> SpectraStudy:
    """Each method learns from the largest population among the spectra and then ranks it, as in the paper."""
    with needs_extra("compare"):
        from umap import UMAP  # It is slow to import, and the toy problems do without it.

    (members, *others), _, left_out = take_census(shards, recipe)
    left_out.update({f"of another population, {each.scope.name}": len(each.spectra) for each in others})
    spectra = members.spectra
    tell(f"Training the misfit test on {len(spectra):,} spectra.")
    # The broker's own mixture holds some spectra out, so it is not used, and one component costs the least.
    population = train_population(
        members._replace(components=1), recipe.model_copy(update={"rare_share": 0.0}), gather_phenomena(recipe)
    ).population
    spectra = replace(spectra, standard=population.standard)
    depth = max(top, *(last for *_, last in BANDS))

    size = members.components or default_components(len(spectra))
    runs, sizes = [], [*_ladder(size, len(spectra)), size]
    # Each has its own seed. With one seed they would start on the same spectra, and agree for that reason alone.
    for turn, k in enumerate(sizes):
        tell(f"Fitting mixture {turn + 1} of {len(sizes)}, with K = {k}.")
        mixture = fit_fisher(flux_blocks(spectra), k, recipe.seed + turn)
        runs.append(Run(k, len(mixture.weights), _fisher_rankings(mixture, spectra, depth)))

    tell("Ranking by the other methods.")
    sampled = np.sort(np.random.default_rng(recipe.seed).permutation(len(spectra))[:SAMPLE])
    sample = _completed(_only(spectra, sampled), mixture)
    scorers = {name: method(sample, recipe.seed) for name, method in OTHERS.items()}
    scores: dict[str, list[Floats]] = {name: [] for name in (MISFIT, *OTHERS)}
    for batch in spectra.batches():
        X = _filled(batch.flux, mixture)
        for name, scorer in scorers.items():
            scores[name].append(scorer(X))
    for batch in replace(spectra, standard=None).batches():
        scores[MISFIT].append(-population.measure(batch).p_values)
    rankings = runs[-1].rankings | {name: _leaders(np.concatenate(parts), depth) for name, parts in scores.items()}

    tell("Drawing the map.")
    leaders = np.unique(np.concatenate(list(rankings.values())))
    mapped = np.union1d(sampled, leaders)
    pca = PCA(MAP_COMPONENTS, svd_solver="randomized", random_state=recipe.seed)
    reduced = pca.fit_transform(_completed(_only(spectra, mapped), mixture))
    places = UMAP(random_state=recipe.seed, n_jobs=1, compatibility_layout=True).fit_transform(reduced)
    shown = np.unique(np.concatenate([ranking[:GALLERY] for ranking in rankings.values()]))
    gallery = _only(spectra, shown).whole()
    columns = (_only(spectra, leaders).column(name).tolist() for name in Entry._fields)
    grid = population.grid
    return SpectraStudy(
        count=len(spectra),
        left_out=left_out,
        snr=float(np.median(spectra.column("snr"))),
        sampled=len(sample),
        top=min(top, len(spectra)),
        kept=len(mixture.weights),
        rankings=rankings,
        runs=runs,
        entries=dict(zip(leaders.tolist(), map(Entry, *columns), strict=True)),
        places=dict(zip(mapped.tolist(), places, strict=True)),
        wavelength=grid.wavelength(np.arange(grid.size)),
        typical=np.median(sample, axis=0),
        fluxes=dict(zip(shown.tolist(), gallery.flux, strict=True)),
    )


def _ladder(size: int, count: int) -> list[int]:
    """The largest rungs that the spectra can fill, with `size` in place of the nearest."""
    rungs = [rung for rung in LADDER if rung * ROOM * MIN_MEMBERS <= count][-RUNGS:]
    return sorted([size, *sorted(rungs, key=lambda rung: abs(rung - size))[1:]])


def _shared(tops: Sequence[Ints]) -> Ints:
    return np.array([[len(np.intersect1d(one, other)) for other in tops] for one in tops])


def _fisher_rankings(model: FisherModel, spectra: TrainingSet, depth: int) -> dict[str, Ints]:
    found = FisherScores(*np.hstack([model.score(batch.flux) for batch in spectra.batches()]))
    scores = {
        EQ_13: found.score,
        EQ_14: found.normalized,
        EQ_14_ROOT: found.standardized,
        IMPROBABLE: -found.log_probability,
    }
    return {name: _leaders(values, depth) for name, values in scores.items()}


def _leaders(scores: Floats, depth: int) -> Ints:
    return np.argsort(-scores, kind="stable")[:depth].copy()


def _only(spectra: TrainingSet, places: Ints) -> TrainingSet:
    return spectra.where(np.isin(np.arange(len(spectra)), places))


def _filled(flux: Floats, mixture: FisherModel) -> Floats:
    """The other methods take no gaps. The mean of a spectrum's own component fills them without leaving a step."""
    return np.where(np.isnan(flux), mixture.means[mixture.posteriors(flux).cluster], flux).astype(np.float32)


def _completed(spectra: TrainingSet, mixture: FisherModel) -> Floats:
    return np.concatenate([_filled(batch.flux, mixture) for batch in spectra.batches()])
