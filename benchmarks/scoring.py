"""Scoring in process, on one thread, with 200 components kept."""

from collections.abc import Callable, Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.common import Figure, against_baseline, cpu_seconds, galaxies, mixed_galaxies
from broker import Spectrum
from broker.model.frozen import BATCH, Model
from broker.model.recipe import Recipe
from broker.model.training.trainer import train
from broker.spectra.preprocess import Preprocessing, preprocess

PLAIN = Preprocessing(mask_artefacts=False)


def paper_scores(model: Model, spectra: list[Spectrum]) -> None:
    for start in range(0, len(spectra), BATCH):
        batch, _ = preprocess(spectra[start : start + BATCH], PLAIN)
        model.population().fisher.score(batch.scale_to(model.population().template).flux)


def each(work: Callable[[list[Spectrum]], object], spectra: list[Spectrum], repeats: int = 7) -> float:
    """Microseconds of CPU for each spectrum."""
    return 1e6 * cpu_seconds(partial(work, spectra), repeats) / len(spectra)


def measure() -> Iterator[Figure]:
    model = train(mixed_galaxies(12_000), Recipe(components=200))
    yield Figure("components kept", model.population().summary.components, "")
    real, desi = galaxies()[:500], list(mixed_galaxies(500, seed=1, desi=True))  # the baseline's own 500
    of_desi = train(mixed_galaxies(12_000, desi=True), Recipe(components=200))
    paper = partial(paper_scores, model)
    with threadpool_limits(1):
        yield against_baseline("preprocessing, Eq. 13 and Eq. 14, per SDSS spectrum", partial(each, paper, real))
        yield against_baseline("Model.assess, all scores, per SDSS spectrum", partial(each, model.assess, real))
        yield Figure("  per DESI-sized spectrum, with a model of such", each(of_desi.assess, desi), "µs")
        yield Figure("  the same, judged forgivingly", each(model.assess, desi), "µs")
        yield Figure("  one spectrum alone", each(model.assess, real[:1], repeats=99), "µs")
