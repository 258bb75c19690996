"""The spectrum that readers make, pipelines send and models assess."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ConfigDict, PlainSerializer, PlainValidator, model_validator

from broker.spectra.observation import Observation

MAX_PIXELS = 50_000


def _pixels(values: ArrayLike) -> NDArray[np.float64]:
    try:
        pixels = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("must be a list of numbers") from None
    if pixels.ndim != 1:
        raise ValueError(f"must have one dimension, not {pixels.ndim}")
    if len(pixels) > MAX_PIXELS:
        raise ValueError(f"{len(pixels):,} pixels is over the limit of {MAX_PIXELS:,}")
    return pixels


Pixels = Annotated[
    NDArray[np.float64],
    PlainValidator(_pixels, json_schema_input_type=list[float | None]),
    PlainSerializer(np.ndarray.tolist, return_type=list[float], when_used="json"),
]


class Spectrum(Observation):
    """A spectrum in the observed frame. Pixels may come in any order; those without a positive `ivar` are ignored."""

    model_config = ConfigDict(extra="forbid")

    wavelength: Pixels
    """Vacuum wavelength in Å."""
    flux: Pixels
    """Flux density per unit wavelength, on any scale."""
    ivar: Pixels
    """Inverse variance of the flux."""
    noise_estimated: bool = False
    """Whether `ivar` was estimated from the flux, for want of errors."""

    @model_validator(mode="after")
    def _same_length(self) -> Self:
        if not len(self.wavelength) == len(self.flux) == len(self.ivar):
            lengths = f"{len(self.wavelength)}, {len(self.flux)} and {len(self.ivar)}"
            raise ValueError(f"wavelength, flux and ivar must have one length, not {lengths}")
        return self
