"""Shards that are kept from one training run to the next."""

import os
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from pydantic import ValidationError

from broker.model.recipe import Recipe
from broker.model.training import shards
from broker.model.training.shards import Shard, write_shard
from broker.spectra.readers.desi import redshift_files
from broker.spectra.readers.walk import Chunk

KEEP_DAYS = 14  # long enough for a weekly run to find its shards again
SCRATCH = ".unfinished-"  # starts the name of a folder in the cache that only one run needs


class _Kept(Shard):
    checksum: int
    """Of the arrays, so that a shard that was cut short or damaged is made again."""


def cached_shard(cache: Path, recipe: Recipe, chunk: Chunk) -> Shard:
    """The shard of some files, made only if they, the settings or the preprocessing code have changed."""
    selection = recipe.selection.model_copy(update={"brightest": None, "full_coverage": False})
    # The time of change also moves when a file is made readable, or replaced by a copy that keeps its date.
    stamps = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in _inputs(chunk)]
    key = repr((chunk, selection, recipe.preprocessing, stamps))
    folder = cache / sha256(key.encode()).hexdigest()[:32]
    if shard := _intact(folder):
        folder.touch()
        return shard
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=cache) as scratch:
        draft = Path(scratch, "shard")
        shard = write_shard(chunk.read(), draft, recipe)
        (draft / "shard.json").write_text(_Kept(**dict(shard), checksum=_checksum(draft)).model_dump_json(), "utf-8")
        with suppress(OSError):  # another trainer made it first
            draft.rename(folder)
    return shard.model_copy(update={"folder": folder})


def prune(cache: Path) -> None:
    """Delete the shards that no run has used for a while, and what killed runs left behind as long ago."""
    for folder in {*(account.parent for account in cache.glob("*/shard.json")), *cache.glob(f"{SCRATCH}*")}:
        with suppress(FileNotFoundError):  # another trainer has just moved or deleted it
            if folder.stat().st_mtime < time.time() - KEEP_DAYS * 86_400:
                shutil.rmtree(folder, ignore_errors=True)


def _intact(folder: Path) -> Shard | None:
    try:
        shard = _Kept.model_validate_json((folder / "shard.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return shard.model_copy(update={"folder": folder}) if shard.checksum == _checksum(folder) else None


def _checksum(folder: Path) -> int:
    checksum = 0
    for path in sorted(folder.glob("*.npy")):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return checksum


def _inputs(chunk: Chunk) -> list[os.stat_result]:
    files = [chunk.folder / path for path in (*chunk.files, chunk.options.catalog) if path]
    redshifts = (beside for file in files for beside in redshift_files(file))
    code = sorted((Path(__file__).parents[2] / "spectra").rglob("*.py"))
    return [path.stat() for path in (*files, *redshifts, *code, Path(shards.__file__)) if path.exists()]
