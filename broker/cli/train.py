"""`train`: fit a model and add it to the registry."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.console import note
from broker.cli.kafka import topic_range, with_optional_connection
from broker.cli.models import Force, describe, guarded_promotion
from broker.cli.options import DEFAULT_REGISTRY, AlertRate, Cluster, OptionalPaths, RegistryUrl, Since, Until
from broker.cli.reading import Refusals, keep_inputs_safe, map_files, reads_files
from broker.support.errors import BrokerError, Rejection

if TYPE_CHECKING:
    from broker.model.recipe import Recipe
    from broker.model.store.registry import Registry
    from broker.model.training.shards import Shard
    from broker.spectra.readers.options import ReadOptions
    from broker.stream.kafka import Connection

RecipeFile = Annotated[Path | None, Option(exists=True, dir_okay=False, help="A TOML file of settings.")]
Components = Annotated[int | None, Option(metavar="K", min=1, help="The most that the mixture may have.")]
Seed = Annotated[int | None, Option(min=0, help="Default: the recipe's.")]
Shards = Annotated[
    Path | None,
    Option(file_okay=False, help="Where preprocessed spectra are kept for the next run. Default: your cache."),
]


def read_shards(paths: list[Path], reading: "ReadOptions", recipe: "Recipe", cache: Path) -> list["Shard"]:
    """Preprocess the files, or find them in the cache, and name those that are refused."""
    from broker.model.training.cache import cached_shard

    prepared = list(map_files(partial(cached_shard, cache, recipe), paths, reading, "Reading"))
    refusals = Refusals()
    for source, cause, detail in (refusal for shard in prepared for refusal in shard.refused):
        refusals.add(source, Rejection(cause, detail))
    refusals.report()
    return prepared


@contextmanager
def shard_cache(folder: Path | None) -> Iterator[Path]:
    """The folder that was asked for, or the user's cache, or for a user who has none a folder for this run."""
    from broker.model.training.cache import prune

    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path would raise)
    cache = (folder or Path(caches, "novelty-broker")).absolute()
    with suppress(*(() if folder else (OSError,))):
        cache.mkdir(parents=True, exist_ok=True)
    if folder or os.access(cache, os.W_OK):
        prune(cache)
        yield cache
    else:
        with TemporaryDirectory(prefix="shards-") as temporary:
            yield Path(temporary)


@reads_files
@with_optional_connection
def train(
    reading: "ReadOptions",
    connection: "Connection | None",
    paths: OptionalPaths = None,
    since: Since = None,
    until: Until = None,
    registry: RegistryUrl = DEFAULT_REGISTRY,
    recipe: RecipeFile = None,
    components: Components = None,
    alert_rate: AlertRate = None,
    seed: Seed = None,
    promote: Annotated[bool, Option("--promote", help="Make the new version current, if it is no worse.")] = False,
    force: Force = False,
    oddities: Annotated[
        Path | None,
        Option(dir_okay=False, help="Write the oddities among the files to a score file, such as odd.jsonl."),
    ] = None,
    shards: Shards = None,
    cluster: Cluster = None,
    marks: Annotated[
        Path | None, Option(dir_okay=False, help="The viewer's marks: interesting objects and artefacts are left out.")
    ] = None,
) -> None:
    """Learn a model of ordinary spectra.

    It adds a version to the registry, with a model for each population. It learns from files, from a time range of
    the spectra topic, or from both.
    """
    from broker.check.measure import check_in_training
    from broker.model.recipe import Recipe
    from broker.model.store.registry import Registry
    from broker.model.training.cache import SCRATCH
    from broker.model.training.examples import gather_phenomena
    from broker.model.training.exclusion import without_objects
    from broker.model.training.trainer import train_on
    from broker.review.marks import not_ordinary, read_marks
    from broker.support.parallel import on_cluster

    topic = topic_range(connection, since, until, files=bool(paths))
    if oddities:
        _check_can_write(oddities, paths, reading)
    settings = Recipe.read(recipe, components=components, alert_rate=alert_rate, seed=seed)
    gather_phenomena(settings)  # a mistake in the recipe is named before the spectra are read
    marked = list(not_ordinary(read_marks(marks))) if marks else []
    models = Registry(registry)
    models.versions()  # a registry that cannot be reached fails now, not after the fit
    with on_cluster(cluster), shard_cache(shards) as cache, TemporaryDirectory(prefix=SCRATCH, dir=cache) as scratch:
        prepared = []
        if topic:  # First, because the first of two identical spectra stays, and only this one knows if it alerted.
            from broker.stream.watch.refit import topic_shards

            prepared += topic_shards(topic, models, settings, Path(scratch))
        if paths:
            prepared += read_shards(paths, reading, settings, cache)
        if marked:
            prepared = without_objects(prepared, marked, "marked interesting or an artefact", Path(scratch))
        version = models.add(train_on(prepared, settings, check_in_training))
    print(describe(models.manifest(version)), flush=True)
    if oddities and paths:
        _write_oddities(oddities, paths, reading, models, version)
    if promote:
        guarded_promotion(models, version, force=force)
    if models.current() == version:
        note(f"{version} is now the current model in {models.name}.")
    else:
        note(f"{models.current()} is still current. To use {version}: novelty-broker models promote {version}")


def _check_can_write(output: Path, paths: list[Path] | None, reading: "ReadOptions") -> None:
    from broker.batch.writers import writer_for

    if not paths:
        raise BrokerError("--oddities needs files. Those of a stream are among its alerts already")
    keep_inputs_safe(output, paths, reading)
    writer_for(output)


def _write_oddities(output: Path, paths: list[Path], reading: "ReadOptions", models: "Registry", version: str) -> None:
    from broker.batch.oddities import strangest
    from broker.batch.rows import score_chunk
    from broker.batch.writers import write_rows

    work = partial(score_chunk, registry=models.address, version=version, alert_rate=None)
    rows = strangest(map_files(work, paths, reading, "Scoring", leave_out=output), models.manifest(version))
    write_rows(output, rows)
    note(f"Wrote {len(rows):,} oddities. To look at them: novelty-broker view {output}")
