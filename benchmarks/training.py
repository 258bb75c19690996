"""Training on 150,000 galaxies, quasars and stars, after reading, and on ten times as many. It needs 10 GB of disk.

The peer is version 0.1.0 on as many galaxies, taken from this repository's history. Each run has a process of its own.
Times are wall times.
"""

import io
import multiprocessing
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import Figure, blends
from broker import read_spectra
from broker.model.recipe import Recipe
from broker.model.training.shards import Shard, write_shards
from broker.model.training.trainer import train_on
from tests.parts import ROOT, SHARED

SPECTRA = {"sdss/galaxies": 90_000, "quasars/spectra": 30_000, "stars/ordinary": 30_000}
RELEASE = "59c28b5"
# It runs among the release's own files. The first training compiles the kernels.
RELEASES_TRAINING = f"""
import pathlib, time
from benchmarks.training import Recipe, mixed_galaxies, train_on, write_shards
shards = write_shards(mixed_galaxies({sum(SPECTRA.values())}), pathlib.Path("shards"), Recipe())
train_on(shards[:1], Recipe())
start = time.perf_counter()
train_on(shards, Recipe())
print(time.perf_counter() - start)
"""


def measure() -> Iterator[Figure]:
    peer = releases_seconds()
    with tempfile.TemporaryDirectory() as folder:
        shards = mixed_shards(Path(folder))
        for copies in (1, 10):
            given = [again(shard, copy) if copy else shard for copy in range(copies) for shard in shards]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                what, seconds, megabytes = fresh.submit(timed_training, given).result()
            yield Figure(f"train on {what}", seconds, "s", peer if copies == 1 else None)
            yield Figure("  peak memory", megabytes, "MB")


def mixed_shards(folder: Path) -> list[Shard]:
    shards = []
    for seed, (name, count) in enumerate(SPECTRA.items()):
        real = [each for each in read_spectra(SHARED / "data" / name) if each.has_redshift]
        shards += write_shards(blends(real, count, seed), folder / name, Recipe())
    return shards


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


def timed_training(shards: list[Shard]) -> tuple[str, float, float]:
    train_on(shards[:1], Recipe())  # compiles
    start = time.perf_counter()
    manifest = train_on(shards, Recipe()).manifest
    seconds = time.perf_counter() - start
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    what = f"{manifest.training.spectra:,} spectra in {len(manifest.populations)} populations"
    return what, seconds, int(peak.split()[1]) / 1000


def releases_seconds() -> float:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        environment = os.environ | {"PYTHONPATH": folder, "NOVELTY_BROKER_TEST_SHARED": str(SHARED.resolve())}
        command = [sys.executable, "-c", RELEASES_TRAINING]
        return float(subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout)
