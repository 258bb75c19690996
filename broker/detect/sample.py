"""Spectra as their score records describe them: the model's reference, or a window of the stream."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from broker.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Sample:
    """One entry of each for every spectrum."""

    embedding: Floats
    residual_pixel: Floats
    residual_strength: Floats
    redshift: Floats
    snr: Floats
    coverage: Floats
    cluster: Ints
    faults: Ints  # Fault bits

    def __len__(self) -> int:
        return len(self.snr)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    @classmethod
    def join(cls, samples: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(each)[name] for each in samples]) for name in vars(samples[0])})
