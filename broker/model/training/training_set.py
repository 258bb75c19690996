"""Some rows of many shards as one set, read a shard at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from broker.model.training.shards import Shard
from broker.spectra.preprocess import Batch, Preprocessing, normalised
from broker.spectra.standard import Standard
from broker.support.arrays import Bools, Floats, Ints

# What is kept in memory of each spectrum: its row in its shard, and what no shard can know by itself.
NOTES = np.dtype([("row", np.int32), ("object", np.uint64), ("snr", np.float32)])


class Part(NamedTuple):
    shard: Shard
    notes: NDArray[np.void]

    def column(self, name: str) -> NDArray[Any]:
        return self.notes[name] if name in (NOTES.names or ()) else self.shard.read("rows")[name][self.notes["row"]]


@dataclass(frozen=True)
class TrainingSet:
    """Its length is the number of its spectra. With a standard, batches come scaled and aligned to it."""

    parts: tuple[Part, ...]
    settings: Preprocessing  # how batches are made
    first_pixel: int = 0  # where their grid begins among the shards' pixels
    standard: Standard | None = None

    @classmethod
    def of(cls, shards: Sequence[Shard], settings: Preprocessing) -> Self:
        parts = [Part(shard, np.zeros(len(shard.read("rows")), NOTES)) for shard in shards]
        for _, notes in parts:
            notes["row"] = np.arange(len(notes))
        return cls(tuple(part for part in parts if len(part.notes)), settings)

    def __len__(self) -> int:
        return sum(len(part.notes) for part in self.parts)

    def column(self, name: str) -> NDArray[Any]:
        """One value for every row."""
        return np.concatenate([part.column(name) for part in self.parts] or [np.empty(0, bool)])

    def tally(self, name: str) -> Counter[Any]:
        return sum((Counter(part.column(name).tolist()) for part in self.parts), Counter())

    def note(self, name: str, values: NDArray[Any]) -> None:
        for part, own in self._split(values):
            part.notes[name] = own

    def where(self, keep: Bools) -> Self:
        """The rows for which `keep` is true."""
        parts = (Part(part.shard, part.notes[own]) for part, own in self._split(keep) if own.any())
        return replace(self, parts=tuple(parts))

    def sample(self, most: int, seed: int) -> Self:
        return self.where(np.random.default_rng(seed).permutation(len(self)) < most)

    def by_shard(self) -> Iterator[Self]:
        return (replace(self, parts=(part,)) for part in self.parts)

    def batches(self) -> Iterator[Batch]:
        return map(self.batch_of, self.parts)

    def batch_of(self, part: Part) -> Batch:
        rows = part.shard.read("rows")[part.notes["row"]]
        start, offset, length, *columns = (
            np.array(rows[name]) for name in ("start", "offset", "length", "redshift", "instrument", "faults")
        )
        cut = start - self.first_pixel, offset, length, self.settings.grid.size
        flux, ivar = _on_grid(part.shard.read("flux"), *cut), _on_grid(part.shard.read("ivar"), *cut)
        batch = normalised(flux, ivar, columns[0], columns[1], columns[2], self.settings)
        return self.standard.apply(batch) if self.standard else batch

    def whole(self) -> Batch:
        """Every row, filled in a shard at a time. Thousands of small parts, held at once, would fragment the heap."""
        if len(self.parts) == 1:
            return self.batch_of(self.parts[0])
        whole, start = None, 0
        for batch in self.batches():
            whole = whole or batch[np.zeros(len(self), int)]
            for name, column in vars(batch).items():
                getattr(whole, name)[start : start + len(batch)] = column
            start += len(batch)
        assert whole
        return whole

    def _split(self, values: NDArray[Any]) -> Iterator[tuple[Part, NDArray[Any]]]:
        ends = np.cumsum([len(part.notes) for part in self.parts], dtype=int)
        return zip(self.parts, np.split(values, ends[:-1]), strict=False)


class FluxBlock:
    """The fluxes of one shard's spectra, as the mixture's fit takes them. Only the rows that it asks for are read."""

    def __init__(self, spectra: TrainingSet) -> None:
        self._spectra = spectra

    def __len__(self) -> int:
        return len(self._spectra)

    def __getitem__(self, rows: Ints | slice) -> Floats:
        ((shard, notes),) = self._spectra.parts
        return self._spectra.batch_of(Part(shard, notes[rows])).flux


def flux_blocks(spectra: TrainingSet) -> list[FluxBlock]:
    return list(map(FluxBlock, spectra.by_shard()))


def _on_grid(stored: Floats, starts: Ints, offsets: Ints, lengths: Ints, size: int) -> Floats:
    """Rows of `size` pixels, in which each stored spectrum begins at its start. The rest is zero."""
    rows = np.zeros((len(starts), size), np.float32)
    firsts, lasts = starts.clip(0, size), (starts + lengths).clip(0, size)
    for row, first, last, shift in zip(rows, firsts.tolist(), lasts.tolist(), (offsets - starts).tolist(), strict=True):
        row[first:last] = stored[first + shift : last + shift]
    return rows
