"""What is odd about a spectrum, as a row of numbers. The product of two rows is large if they are odd in one way.

Nothing of the ordinary object is used but its class. Wavelengths are in Å and not in pixels, so rows can be compared
across populations and model versions. A row is made of the parts in `PARTS`, each of a length up to its weight.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from broker.records.assessment import Judged
from broker.records.embedding import PEAKS, PROFILE, PROFILE_BINS, SIZE
from broker.records.filters import redshift_of
from broker.support.arrays import Floats

Traits = NDArray[np.int8]
"""One byte a number, so that a million rows are searched in memory."""


class Aspect(NamedTuple):
    size: int
    weight: float


PARTS = {
    "name": Aspect(24, 1.3),  # what it looks like, if it alerted
    "class": Aspect(8, 1.0),  # galaxy, quasar or star
    "form": Aspect(32, 1.3),  # how strong its narrow, medium and broad peaks are beside each other, and of which sign
    "rest": Aspect(48, 0.8),  # where the peaks lie at rest
    "observed": Aspect(32, 0.6),  # where they lie as observed, as a fault's do, and those of a star in front
    "spacing": Aspect(24, 0.8),  # how far apart the two narrow peaks are, which no redshift changes
    "profile": Aspect(52, 1.0),  # the broad residual, from blue to red
}
ROW_SIZE = sum(part.size for part in PARTS.values())
UNIT = 100
"""What 1 is stored as."""
RELEASED_GRID = (3700.0, 7998.4, 3349)
"""The paper's grid, which stands in for records of the first release. They give none."""

# A record has four peaks: its strongest narrow residual, the second, the strongest medium one and the strongest broad.
CHANCE_SIGMA = np.array([3.6, 3.3, 3.1, 2.2])
"""Their median strengths in ordinary spectra."""
EMPHASIS = np.array([1, 1.5, 1, 1.5])
"""The first and the third mostly see the same feature, so each says less."""
REST_TOLERANCE = np.array([0.004, 0.004, 0.005, 0.015])
"""Within what share of the wavelength two peaks count as being at one place."""
OBSERVED_TOLERANCE, SPACING_TOLERANCE, FORM_TOLERANCE = 0.002, 0.003, 0.4
CLEAR_SIGMA = 2.0
"""Beyond chance by this much, a residual counts by its shape and no longer by its strength."""
PROFILE_STEP = 0.0167
"""The width of a bin in the logarithm of the wavelength, which is 5,000 km/s."""


def traits(records: Sequence[Judged]) -> Traits:
    """A row for each record. One without an embedding is told by its name and class alone."""
    if not records:
        return np.empty((0, ROW_SIZE), np.int8)
    with np.errstate(all="ignore"):  # A foreign record may hold any numbers.
        parts = _residual_parts(records) | {
            "name": _codes((record.looks_like for record in records), "name"),
            "class": _codes((each.judged_as for each in records), "class"),
        }
        rows = np.hstack([part.weight * parts[name] for name, part in PARTS.items()], dtype=np.float32)
        return np.asarray(np.nan_to_num(UNIT * rows).round().clip(-127, 127), np.int8)


def _residual_parts(records: Sequence[Judged]) -> dict[str, Floats]:
    embedding = np.array([each.embedding if len(each.embedding or ()) == SIZE else [0.0] * SIZE for each in records])
    first, last, pixels = np.array([each.grid or RELEASED_GRID for each in records], float).T[:, :, None]
    wavelength, strength, redshift = np.array(
        [(each.residual_wavelength or 1, each.residual_strength or 0, redshift_of(each) or 0) for each in records]
    ).T[:, :, None]
    start, extent, peaks = np.log(first), np.log(last / first), embedding[:, PEAKS]
    rest = np.hstack([np.log(wavelength), start + extent * peaks[:, ::2] / (pixels - 1)])
    signed = np.hstack([strength, peaks[:, 1::2]])
    beyond_chance = np.sign(signed) * np.maximum(abs(signed) - CHANCE_SIGMA, 0) * EMPHASIS
    shares = _saturated(beyond_chance, CLEAR_SIGMA)
    spacing = _waves(abs(rest[:, :1] - rest[:, 1:2]) / SPACING_TOLERANCE, "spacing")
    return {
        "form": _waves(shares / FORM_TOLERANCE, "form"),
        "rest": _places(rest / REST_TOLERANCE, shares, "rest"),
        # A broad peak is placed too loosely to tell one frame from the other.
        "observed": _places((rest[:, :3] + np.log1p(redshift)) / OBSERVED_TOLERANCE, shares[:, :3], "observed"),
        "spacing": spacing * _saturated(beyond_chance[:, 1:2], CLEAR_SIGMA),
        "profile": _profile(embedding[:, PROFILE], start, extent),
    }


def _saturated(rows: Floats, knee: float) -> Floats:
    """Rows much longer than the knee get a length of one, and shorter ones stay short."""
    return np.asarray(rows / np.sqrt((rows**2).sum(axis=1, keepdims=True) + knee**2))


@lru_cache(maxsize=1024)
def _random(word: str, *shape: int) -> Floats:
    """Normal numbers that are the same for the same word, on any machine and in any release of NumPy."""
    return np.random.RandomState(crc32(word.encode())).normal(size=shape)


def _codes(words: Iterable[str | None], part: str) -> Floats:
    """A fixed direction for each word, at nearly a right angle to any other's, so that the set of words stays open."""
    size = PARTS[part].size
    return np.asarray(np.sign([_random(word, size) if word else np.zeros(size) for word in words]) / np.sqrt(size))


def _waves(points: Floats, part: str) -> Floats:
    """Random Fourier features: the product of two rows falls like a Gaussian with the distance of their points."""
    pairs = PARTS[part].size // 2
    phases = (points @ _random(part, points.shape[-1], pairs)).astype(np.float32)
    return np.asarray(np.concatenate([np.cos(phases), np.sin(phases)], axis=-1) / np.sqrt(pairs))


def _places(places: Floats, shares: Floats, part: str) -> Floats:
    """The product of two rows is large where they have peaks of one sign at one place."""
    return _saturated(np.einsum("np,npf->nf", shares, _waves(places[:, :, None], part)), 0.5)


def _profile(profile: Floats, start: Floats, extent: Floats) -> Floats:
    """On bins that all grids share. They wrap around, so that few bins serve any range of wavelengths."""
    size, rows = PARTS["profile"].size, np.arange(len(profile))[:, None]
    bins = np.nan_to_num((start + extent * (np.arange(PROFILE_BINS) + 0.5) / PROFILE_BINS) / PROFILE_STEP) % size
    lower, shared = bins.astype(int), np.zeros((len(profile), size))
    np.add.at(shared, (rows, lower % size), profile * (1 - bins + lower))
    np.add.at(shared, (rows, (lower + 1) % size), profile * (bins - lower))
    return _saturated(shared, np.sqrt(PROFILE_BINS))
