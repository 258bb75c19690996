"""Spectra as their score records describe them: the model's reference, or a window of the stream."""

from dataclasses import dataclass

from broker.support.arrays import Columns, Floats, Ints


@dataclass(frozen=True, eq=False)
class Sample(Columns):
    """One entry of each for every spectrum."""

    embedding: Floats
    residual_pixel: Floats
    residual_strength: Floats
    redshift: Floats
    snr: Floats
    coverage: Floats
    cluster: Ints
    faults: Ints  # Fault bits
