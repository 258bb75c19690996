"""Training on the paper's 150,000 spectra, after reading, and on ten times as many. It needs 4 GB of disk."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import Figure, mixed_galaxies
from broker.model.recipe import Recipe
from broker.model.training.shards import Shard, write_shards
from broker.model.training.trainer import train_on

SPECTRA = 150_000
RECIPE = Recipe(components=200)


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        shards = write_shards(mixed_galaxies(SPECTRA), Path(folder), RECIPE)
        for copies in (1, 10):
            given = [again(shard, copy) if copy else shard for copy in range(copies) for shard in shards]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                spectra, components, seconds, megabytes = fresh.submit(timed_training, given).result()
            yield Figure(f"train on {spectra:,} spectra, all scores, {components} components kept", seconds, "s")
            yield Figure("  peak memory", megabytes, "MB")


def again(shard: Shard, copy: int) -> Shard:
    """The same pixels, linked, under identities that the trainer takes for other spectra."""
    folder = shard.folder.with_name(f"{shard.folder.name}-{copy}")
    folder.mkdir()
    for name in ("flux.npy", "ivar.npy"):
        (folder / name).symlink_to(shard.folder / name)
    rows = shard.read("rows").copy()
    rows["content"] += np.uint64(copy)
    rows["identity"]["name"] += copy
    np.save(folder / "rows.npy", rows)
    return shard.model_copy(update={"folder": folder})


def timed_training(shards: list[Shard]) -> tuple[int, int, float, float]:
    start = time.perf_counter()
    manifest = train_on(shards, RECIPE).manifest
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return (
        manifest.training.spectra,
        manifest.populations[0].components,
        time.perf_counter() - start,
        int(peak.split()[1]) / 1000,
    )
