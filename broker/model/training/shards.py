"""Training spectra, selected, preprocessed and kept on disk a few hundred at a time."""

import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import fields
from hashlib import blake2b, sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from broker.model.recipe import Recipe, Selection
from broker.spectra.faults import Fault
from broker.spectra.instruments import survey_name
from broker.spectra.preprocess import Batch, preprocess
from broker.spectra.readers.desi import redshift_files
from broker.spectra.readers.walk import Chunk
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Bools
from broker.support.errors import Cause, Rejection

END_PIXELS = 5  # full coverage needs one good pixel this near each end of the grid
SAME_PLACE = 0.01  # degrees: spectra in one such cell may be of one object, and stay on one side of every split
KEEP_DAYS = 14  # long enough for a weekly run to find its shards again
SCRATCH = ".unfinished-"  # starts the name of a folder in the cache that only one run needs

_PER_ROW = [field.name for field in fields(Batch) if field.name not in ("flux", "ivar")]


class Shard(BaseModel):
    """A folder of arrays, and an account of the inputs that did not reach it."""

    folder: Path
    left_out: dict[str, int]
    refused: list[tuple[str, Cause, str]]  # source, cause and detail

    def read(self, name: str) -> NDArray[Any]:
        """An array, mapped so that only the rows that are used are read."""
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def batch(self, chosen: Bools) -> Batch:
        rows = self.read("rows")
        return Batch(self.read("flux")[chosen], self.read("ivar")[chosen], **{n: rows[n][chosen] for n in _PER_ROW})


def write_shard(
    inputs: Iterable[tuple[str, Spectrum | Rejection]], folder: Path, recipe: Recipe, alerted: Container[str] = ()
) -> Shard:
    """Preprocess the spectra that the recipe selects, into a new folder. Each comes with the name of its source."""
    left_out: Counter[str] = Counter()
    refused, sources, spectra = [], [], []
    for source, item in inputs:
        if isinstance(item, Rejection):
            refused.append((source, item.cause, item.detail))
        elif reason := unwanted(item, recipe.selection):
            left_out[reason] += 1
        else:
            sources.append(source)
            spectra.append(item)
    batch, rejections = preprocess(spectra, recipe.preprocessing)
    refused += [(sources[position], why.cause, why.detail) for position, why in rejections.items()]
    spectra = [spectrum for position, spectrum in enumerate(spectra) if position not in rejections]
    sources = [source for position, source in enumerate(sources) if position not in rejections]
    faint = batch.faults & Fault.NO_SIGNAL > 0
    whole = batch.mask[:, :END_PIXELS].any(axis=1) & batch.mask[:, -END_PIXELS:].any(axis=1)
    partial = ~faint & ~whole & recipe.selection.full_coverage
    left_out.update({"no signal": int(faint.sum()), "short of full coverage": int(partial.sum())})
    columns = {name: getattr(batch, name) for name in _PER_ROW} | {
        "content": np.array([_hash(row[::16].tobytes()) for row in batch.flux], np.uint64),
        "object": np.array([_hash(spectrum.identity(SAME_PLACE).encode()) for spectrum in spectra], np.uint64),
        "spectrum_id": np.array([spectrum.spectrum_id for spectrum in spectra], str),
        "source": np.array(sources, str),
        "alerted": np.array([spectrum.spectrum_id in alerted for spectrum in spectra], bool),
        "survey": np.array([survey_name(spectrum.survey) for spectrum in spectra], str),
    }
    rows = np.rec.fromarrays(
        list(columns.values()), np.dtype([(name, column.dtype) for name, column in columns.items()])
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in (("flux", batch.flux), ("ivar", batch.ivar), ("rows", rows)):
        np.save(folder / f"{name}.npy", array[~faint & ~partial])
    return Shard(folder=folder, left_out=+left_out, refused=refused)


def cached_shard(cache: Path, recipe: Recipe, chunk: Chunk) -> Shard:
    """The shard of some files, made only if they, the settings or the preprocessing code have changed."""
    selection = recipe.selection.model_copy(update={"brightest": None})
    # The time of change also moves when a file is made readable, or replaced by a copy that keeps its date.
    stamps = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in _inputs(chunk)]
    key = repr((chunk, selection, recipe.preprocessing, stamps))
    folder = cache / sha256(key.encode()).hexdigest()[:32]
    if not folder.exists():
        draft = Path(tempfile.mkdtemp(prefix=SCRATCH, dir=cache))
        (draft / "shard.json").write_text(write_shard(chunk.read(), draft, recipe).model_dump_json(), "utf-8")
        try:
            draft.rename(folder)
        except OSError:  # another trainer made it first
            shutil.rmtree(draft)
    folder.touch()
    return Shard.model_validate_json((folder / "shard.json").read_bytes()).model_copy(update={"folder": folder})


def prune(cache: Path) -> None:
    """Delete the shards that no run has used for a while, and what killed runs left behind as long ago."""
    for folder in {*(account.parent for account in cache.glob("*/shard.json")), *cache.glob(f"{SCRATCH}*")}:
        with suppress(FileNotFoundError):  # another trainer has just moved or deleted it
            if folder.stat().st_mtime < time.time() - KEEP_DAYS * 86_400:
                shutil.rmtree(folder, ignore_errors=True)


def _inputs(chunk: Chunk) -> list[os.stat_result]:
    files = [chunk.folder / path for path in (*chunk.files, chunk.options.catalog) if path]
    redshifts = (beside for file in files for beside in redshift_files(file))
    code = sorted((Path(__file__).parents[2] / "spectra").rglob("*.py"))
    return [path.stat() for path in (*files, *redshifts, *code, Path(__file__)) if path.exists()]


def unwanted(spectrum: Spectrum, selection: Selection) -> str | None:
    """Why a spectrum is not one to train on, going by what its sender says of it."""
    if spectrum.purpose != "science":
        return f"marked {spectrum.purpose}"
    if not selection.admits(spectrum.spectral_class):
        return f"not {' or '.join(selection.classes)}"
    if spectrum.redshift_warning and not selection.redshift_warnings:
        return "redshift warning"
    if selection.redshifts and not selection.redshifts[0] <= (spectrum.redshift or 0) <= selection.redshifts[1]:
        return "outside the recipe's redshifts"
    return None


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())
