"""Scoring in process, on one thread, with 200 components kept."""

from collections.abc import Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.common import Figure, baseline_microseconds, cpu_seconds, galaxies, mixed_galaxies
from broker import Spectrum
from broker.model.frozen import BATCH, Model
from broker.model.recipe import Recipe
from broker.model.training import train
from broker.spectra.preprocess import Preprocessing, preprocess

PLAIN = Preprocessing(mask_artefacts=False)


def paper_scores(model: Model, spectra: list[Spectrum]) -> None:
    for start in range(0, len(spectra), BATCH):
        batch, _ = preprocess(spectra[start : start + BATCH], PLAIN)
        model.detectors.fisher.score(batch.scale_to(model.detectors.template).flux)


def measure() -> Iterator[Figure]:
    model = train(mixed_galaxies(12_000), Recipe(components=200))
    yield Figure("components kept", model.manifest.components, "")
    real, desi = galaxies()[:500], list(mixed_galaxies(500, seed=1, desi=True))  # the baseline's own 500
    with threadpool_limits(1):
        for what, work, spectra in [
            ("preprocessing, Eq. 13 and Eq. 14, per SDSS spectrum", partial(paper_scores, model), real),
            ("Model.assess, all scores, per SDSS spectrum", model.assess, real),
        ]:
            yield Figure(what, 1e6 * cpu_seconds(partial(work, spectra)) / len(spectra), "µs", baseline_microseconds())
        yield Figure("  per DESI-sized spectrum", 1e6 * cpu_seconds(partial(model.assess, desi)) / len(desi), "µs")
        yield Figure("  one spectrum alone", 1e6 * cpu_seconds(partial(model.assess, real[:1]), repeats=99), "µs")
