"""The shipped archetypes, made ready for an instrument's resolution."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from broker.detect.archetypes.bands import BLOCKS, KNEE, REST_PIXELS, SEEN_PIXELS, STEP, continuum_of, split
from broker.spectra.classes import GALAXY, QSO, STAR
from broker.support.arrays import Floats

SHIPPED = Path(__file__).with_name("archetypes.npz")
SHARPEST = 1400  # The resolving power of the grid. Each level of blur halves it.


class Family(NamedTuple):
    """Archetypes that compete for one reading of a spectrum."""

    spectral_class: str
    lowest: float = -0.0034
    highest: float = 0.0034
    peaks: int = 1  # so many redshifts are refined
    distinct: float = 0.003  # Redshifts closer than this, in log10, are one reading.
    least_error: float = 5e-5  # the archetypes' own, in Δz / (1 + z)


FAMILIES = {
    "galaxy": Family(GALAXY, -0.001, 1.65, peaks=4),
    "quasar": Family(QSO, 0, 5.05, peaks=3, distinct=0.012, least_error=1e-3),
    **dict.fromkeys(("star", "white_dwarf", "carbon_star", "cataclysmic_variable"), Family(STAR)),
}


class Library(NamedTuple):
    stride: int
    colour: Floats  # archetype by pixel: the logarithm of the continuum
    features: Floats  # archetype by band by pixel
    squares: Floats
    transforms: NDArray[np.complex64]  # of the scouts' features and squares
    members: list[slice]  # each family's archetypes
    scouts: list[slice]  # and those of them that are tried at every redshift, as rows of `transforms`


@cache
def shipped() -> dict[str, NDArray[Any]]:
    with np.load(SHIPPED) as arrays:
        return dict(arrays)


def blur_level(resolving_power: float) -> int:
    """It leans to the blurred side, since the resolving power is an upper bound."""
    return min(round(np.log2(max(1.2 * SHARPEST / max(resolving_power, 1), 1))), 4)


@cache
def library(level: int) -> Library:
    arrays, stride = shipped(), 2 ** max(level - 2, 0)
    sigma, step = np.sqrt(4**level - 1) / SHARPEST / 2.355 / np.log(10), STEP * stride
    padded = np.pad(arrays["flux"].astype(np.float32), ((0, 0), (256, 256)), "edge")
    blur = np.exp(-2 * (np.pi * sigma * fft.rfftfreq(padded.shape[1], STEP)) ** 2).astype(np.float32)
    flux = fft.irfft(fft.rfft(padded) * blur)[:, 256:-256:stride]
    covered = np.ones(REST_PIXELS * BLOCKS // SEEN_PIXELS)
    continua = np.array([continuum_of(each, covered, step) for each in flux], np.float32)
    relative = (flux - continua) / np.hypot(KNEE * continua, 0.02)
    features = np.array([split(each, np.ones_like(each), step) for each in relative])
    scouts = features[arrays["scout"]]
    members, rows = (
        [slice(*families.searchsorted([n, n + 1])) for n in range(len(FAMILIES))]
        for families in (arrays["family"], arrays["family"][arrays["scout"]])
    )
    colour, transforms = np.log(np.maximum(continua, 0.03)), fft.rfft(np.array([scouts, scouts**2]))
    return Library(stride, colour, features, features**2, transforms, members, rows)
