"""The rows of many shards as one set, read a shard at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from broker.model.training.shards import Shard
from broker.spectra.preprocess import Batch
from broker.support.arrays import Bools, Floats


@dataclass(frozen=True)
class TrainingSet:
    """Which rows of each shard are in. With a template, batches come scaled to it."""

    parts: tuple[tuple[Shard, Bools], ...]
    template: Floats | None = None

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> Self:
        return cls(tuple((shard, np.ones(len(shard.read("rows")), bool)) for shard in shards))

    @property
    def count(self) -> int:
        return sum(int(chosen.sum()) for _, chosen in self.parts)

    def column(self, name: str) -> NDArray[Any]:
        """One value for every row."""
        return np.concatenate([shard.read("rows")[name][chosen] for shard, chosen in self.parts])

    def surveys(self) -> Counter[str]:
        return sum((Counter(shard.read("rows")["survey"][chosen].tolist()) for shard, chosen in self.parts), Counter())

    def where(self, keep: Bools) -> Self:
        """The rows for which `keep` is true."""
        parts, start = [], 0
        for shard, chosen in self.parts:
            stop, narrowed = start + chosen.sum(), chosen.copy()
            narrowed[chosen] = keep[start:stop]
            parts += [(shard, narrowed)] if narrowed.any() else []
            start = stop
        return replace(self, parts=tuple(parts))

    def sample(self, most: int, seed: int) -> Self:
        return self.where(np.random.default_rng(seed).permutation(self.count) < most)

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> Floats:
        """One shard's fluxes, which makes the set a sequence of blocks for the mixture."""
        return self.batch(index).flux

    def batch(self, index: int) -> Batch:
        shard, chosen = self.parts[index]
        batch = shard.batch(chosen)
        return batch if self.template is None else batch.scale_to(self.template)

    def batches(self) -> Iterator[Batch]:
        return map(self.batch, range(len(self)))

    def whole(self) -> Batch:
        """Every row, filled in a shard at a time. Thousands of small parts, held at once, would fragment the heap."""
        whole, start = self.batch(0)[np.zeros(self.count, int)], 0
        for batch in self.batches():
            for name, column in vars(batch).items():
                getattr(whole, name)[start : start + len(batch)] = column
            start += len(batch)
        return whole
