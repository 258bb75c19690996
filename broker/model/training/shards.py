"""Training spectra, selected, cleaned and kept on disk a few hundred at a time.

Each is stored whole and at rest, on the pixels of the recipe's grid carried on past its ends. So a file is read once,
and its population's grid can be chosen afterwards.
"""

import mmap
import os
from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache
from hashlib import blake2b
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from broker.detect.changes.compact import compact
from broker.model.fitness import fingerprint
from broker.model.recipe import Recipe, Selection
from broker.spectra.classes import class_name
from broker.spectra.instruments import doubts_redshift, survey_name
from broker.spectra.objects import identity_rows
from broker.spectra.preprocess import Cleaner, on_lattice
from broker.spectra.readers.walk import CHUNK_SPECTRA
from broker.spectra.resolution import resolving_power
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError, Rejection


class Shard(BaseModel):
    """A folder of arrays, and an account of the inputs that did not reach it.

    `flux` and `ivar` hold the spectra end to end. `rows` has a record for each, with its `offset` and `length` there.
    """

    folder: Path
    left_out: dict[str, int]
    refused: list[tuple[str, str, str]]  # source, cause and detail

    def read(self, name: str) -> NDArray[Any]:
        """An array, mapped so that only the part that is used is read."""
        with (self.folder / f"{name}.npy").open("rb") as file:
            status = os.fstat(file.fileno())
            dtype, offset = _layout(file.name, status.st_ctime_ns, status.st_size)
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), dtype, offset=offset)

    def epoch(self, row: int) -> bytes:
        """The compact form of a spectrum, which is empty if it has none."""
        ends = self.read("rows")["epoch_end"]
        return self.read("epochs")[ends[row - 1] if row else 0 : ends[row]].tobytes()


def write_shards(
    spectra: Iterable[Spectrum], folder: Path, recipe: Recipe, alerted: Container[str] = ()
) -> list[Shard]:
    """Shards of spectra that come from anywhere but files. Those that `alerted` are not taken as ordinary."""
    named, serial, shards = ((spectrum.spectrum_id, spectrum) for spectrum in spectra), count(), []
    while some := list(islice(named, CHUNK_SPECTRA)):
        shards.append(write_shard(some, folder / str(next(serial)), recipe, alerted))
    return shards


def write_shard(
    inputs: Iterable[tuple[str, Spectrum | Rejection]], folder: Path, recipe: Recipe, alerted: Container[str] = ()
) -> Shard:
    """Store the spectra that the recipe selects in a new folder. Each comes with the name of its source."""
    left_out: Counter[str] = Counter()
    cleaner, refused, spectra, sources, cleaned, placed = Cleaner(recipe.preprocessing), [], [], [], [], []
    for source, item in inputs:
        try:
            if isinstance(item, Rejection):
                raise item
            if reason := unwanted(item, recipe.selection):
                left_out[reason] += 1
                continue
            cleaned.append(cleaner(item))
            placed.append(on_lattice(cleaned[-1], recipe.preprocessing.grid))
            sources.append(source)
            spectra.append(item)
        except Rejection as rejection:
            refused.append((source, str(rejection.cause), rejection.detail))
    lengths = np.array([len(flux) for _, flux, _ in placed], np.int64)
    epochs = [compact(each) or b"" for each in spectra]
    columns = {
        "start": np.array([start for start, _, _ in placed], np.int64),
        "offset": lengths.cumsum() - lengths,
        "length": lengths,
        "epoch_end": np.cumsum([len(each) for each in epochs], dtype=np.int64),
        "redshift": np.array([each.redshift for each in cleaned], float),
        "resolving_power": np.array([resolving_power(each) for each in spectra], np.float32),
        "instrument": np.array([each.instrument for each in cleaned], np.int64),
        "faults": np.array([each.faults for each in cleaned], np.int64),
        "content": np.array([_hash(flux[::16].tobytes()) for _, flux, _ in placed], np.uint64),
        "fingerprint": np.array([fingerprint(each) for each in spectra], np.uint32),
        "identity": identity_rows(spectra),
        "spectrum_id": np.array([each.spectrum_id for each in spectra], str),
        "source": np.array(sources, str),
        "alerted": np.array([each.spectrum_id in alerted for each in spectra], bool),
        "survey": np.array([survey_name(each.survey) for each in spectra], str),
        "class": np.array([class_name(each.spectral_class) or recipe.selection.classes[0] for each in spectra], str),
    }
    rows = np.rec.fromarrays(list(columns.values()), np.dtype([(name, each.dtype) for name, each in columns.items()]))
    flux, ivar = (np.concatenate([np.empty(0, np.float32), *(each[k] for each in placed)]) for k in (1, 2))
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in (
        ("flux", flux),
        ("ivar", ivar),
        ("rows", rows),
        ("epochs", np.frombuffer(b"".join(epochs), "u1")),
    ):
        try:
            np.save(folder / f"{name}.npy", array)
        except OSError as error:
            advice = "make room there, or give --shards another folder"
            raise BrokerError(f"cannot write {folder / name}.npy ({error.strerror or error}): {advice}") from None
    return Shard(folder=folder, left_out=left_out, refused=refused)


def unwanted(spectrum: Spectrum, selection: Selection) -> str | None:
    """Why a spectrum is not one to train on, going by what its sender says of it."""
    if spectrum.purpose != "science":
        return f"marked {spectrum.purpose}"
    if class_name(spectrum.spectral_class) not in (*selection.classes, None):
        return f"not {' or '.join(selection.classes)}"
    if doubts_redshift(spectrum.survey, spectrum.redshift_warning) and not selection.redshift_warnings:
        return "redshift warning"
    if not spectrum.flux_calibrated:
        return "not flux calibrated"
    if selection.redshifts and not selection.redshifts[0] <= (spectrum.redshift or 0) <= selection.redshifts[1]:
        return "outside the recipe's redshifts"
    return None


@lru_cache(maxsize=10_000)
def _layout(path: str, *_version: int) -> tuple[np.dtype[Any], int]:
    """Where an array starts in its file, and of what type. Parsing that at every read would add 7% to a training."""
    array = np.load(path, mmap_mode="r")
    return array.dtype, array.offset


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())
