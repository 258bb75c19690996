"""The record of the `epochs` topic: a spectrum in under 2 kB, in the observed frame.

A message is one line of JSON with the fields of `EpochHeader`, a line feed, and the bins. All numbers are
little-endian:

    int16          the format, which is 1
    int16          `first`: bin n is 0.0008 wide in log10(λ / Å), and begins at (first + n) × 0.0008 + 0.00005
    int16          `count` of bins
    int16          `exponent`
    int16[count]   each bin's flux, in 32nds of its noise
    uint8[count]   each bin's noise. A code c means 2^(exponent + c // 8) × (1 + c % 8 / 8), and 0 means no data.

The format grows by new fields in the JSON and by bytes after the bins. A reader passes over both.
"""

import struct
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, ValidationError

from broker.spectra.observation import Observation
from broker.support.arrays import Floats
from broker.support.errors import Cause, Rejection, describe

FORMAT = 1
BIN_DEX = 0.0008
"""The width of a bin in log10 of the wavelength, which is 552 km/s."""
OFFSET_DEX = 0.00005
"""Puts the edges between SDSS's pixels, so that rounding never decides a pixel's bin."""
FIRST_BIN, END_BIN = 3625, 5625
"""Bins exist from 794 Å to 3.16 µm."""
STEPS_PER_NOISE = 32

_LAYOUT = struct.Struct("<4h")
_CODES = np.arange(256)
_NOISES = np.where(_CODES, 2.0 ** (_CODES // 8 - 16) * (1 + _CODES % 8 / 8), 0).astype(np.float32)


class EpochHeader(Observation):
    """The first line of a message of the `epochs` topic. Fields that are null may be left out."""

    flux_calibrated: bool = True
    """If not, only its narrow features can be compared."""
    resolving_power: float | None = Field(default=None, ge=1)
    """The most that it can be, by the spectrum's pixels and its declared `resolution`. Release 0.2.0 gave none."""
    archived: bool = False
    """Whether it was loaded as history, and so raises no alert when it arrives."""


class Bins(NamedTuple):
    """A spectrum's mean flux in each bin from `first` on. Flux and noise are zero where there are no data."""

    first: int
    flux: Floats
    noise: Floats
    exponent: int
    """The true flux and noise are 2 to this power times those given."""


class Epoch(NamedTuple):
    """One observation of an object, and the message that holds it."""

    header: EpochHeader
    message: bytes

    @classmethod
    def decode(cls, message: bytes | None) -> Self:
        """Raises a Rejection unless the message is a whole epoch."""
        line, _, body = (message or b"").partition(b"\n")
        if not message or len(body) < _LAYOUT.size:
            raise Rejection(Cause.UNREADABLE, "the message is no epoch")
        version, first, count, _ = _LAYOUT.unpack_from(body)
        if version != FORMAT:
            raise Rejection(Cause.UNKNOWN_SCHEMA, f"epoch format {version}: this release reads format {FORMAT}")
        if not FIRST_BIN <= first < first + count <= END_BIN or len(body) < _LAYOUT.size + 3 * count:
            raise Rejection(Cause.UNREADABLE, "the bins are truncated or damaged")
        try:
            return cls(EpochHeader.model_validate_json(line), message)
        except ValidationError as error:
            raise Rejection(Cause.INVALID, describe(error)) from None

    def bins(self) -> Bins:
        start = self.message.index(b"\n") + 1
        _, first, count, exponent = _LAYOUT.unpack_from(self.message, start)
        start += _LAYOUT.size
        noise = _NOISES.take(np.frombuffer(self.message, np.uint8, count, start + 2 * count))
        flux = np.frombuffer(self.message, "<i2", count, start) * noise / STEPS_PER_NOISE
        return Bins(first, flux, noise, exponent + 16)


def bin_wavelength(bins: Floats) -> Floats:
    """Observed Å. A whole number is the blue edge of that bin."""
    return np.asarray(10 ** (BIN_DEX * bins + OFFSET_DEX))
