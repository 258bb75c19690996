"""The training spectra, and a stand-in for the new version that has not seen them, for `check`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from broker.detect.examination import Examiner
from broker.model.frozen import Model
from broker.model.manifest import Manifest
from broker.model.population import Population
from broker.model.recipe import Recipe
from broker.model.training.training_set import TrainingSet
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Ints

MOST_CHECKED = 1000  # spectra of each population


class Trained(NamedTuple):
    population: Population
    spectra: TrainingSet
    folds: Ints  # for each spectrum
    examiners: Mapping[int, Examiner]  # for some folds, a fit that has not seen it

    def without(self, fold: int) -> Population:
        if not self.population.misfit or fold not in self.examiners:
            return self.population
        return replace(self.population, misfit=replace(self.population.misfit, examiner=self.examiners[fold]))

    def held_out(self, recipe: Recipe) -> Iterator[Spectrum]:
        """A sample, as the shards keep them: at rest on the recipe's pixels."""
        folds, ordinary = list(self.examiners) or np.unique(self.folds).tolist(), ~self.spectra.column("alerted")
        for fold in folds:
            some = self.spectra.where(ordinary & (self.folds == fold)).sample(MOST_CHECKED // len(folds), recipe.seed)
            for shard, notes in some.parts:
                flux, ivar = shard.read("flux"), shard.read("ivar")
                for row in shard.read("rows")[notes["row"]]:
                    pixels = np.arange(row["length"])
                    yield Spectrum(
                        spectrum_id=str(row["spectrum_id"]),
                        wavelength=recipe.preprocessing.grid.wavelength(row["start"] + pixels) * (1 + row["redshift"]),
                        flux=flux[row["offset"] + pixels],
                        ivar=ivar[row["offset"] + pixels],
                        redshift=row["redshift"],
                        resolution=row["resolving_power"],
                        survey=str(row["survey"]) or None,
                        spectral_class=str(row["class"]),
                        metadata={"fold": int(fold)},
                    )


@dataclass(frozen=True, eq=False)
class CrossFitted(Model):
    """It judges each spectrum by the fits that left out its fold."""

    by_fold: Mapping[int, Model] = field(default_factory=dict)

    def assess(self, spectra: Any, alert_rate: float | None = None) -> Any:
        folds = [each.metadata.get("fold", min(self.by_fold)) for each in spectra]
        found = {
            fold: iter(model.assess([s for s, own in zip(spectra, folds, strict=True) if own == fold], alert_rate))
            for fold, model in self.by_fold.items()
        }
        return [next(found[fold]) for fold in folds]


def cross_fitted(manifest: Manifest, trained: Sequence[Trained]) -> tuple[Model, Iterator[Spectrum]]:
    folds = np.unique(np.concatenate([each.folds for each in trained])).tolist()
    by_fold = {fold: Model(manifest, {each.population.name: each.without(fold) for each in trained}) for fold in folds}
    spectra = chain.from_iterable(each.held_out(manifest.recipe) for each in trained)
    return CrossFitted(manifest, by_fold[folds[0]].populations, by_fold=by_fold), spectra
