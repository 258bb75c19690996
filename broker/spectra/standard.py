"""The last step of preprocessing, which needs a population's mean: one scale, and one frame of rest."""

from typing import NamedTuple, Self

from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch, Preprocessing
from broker.spectra.velocity import Aligner
from broker.support.arrays import Floats


class Standard(NamedTuple):
    template: Floats
    aligner: Aligner | None

    @classmethod
    def of(cls, template: Floats, lines: LineList, settings: Preprocessing) -> Self:
        return cls(template, Aligner.on(settings.grid, lines, template) if settings.fit_velocity else None)

    def apply(self, batch: Batch) -> Batch:
        """In place."""
        batch.scale_to(self.template)
        return self.aligner(batch) if self.aligner else batch
