"""What is odd about a spectrum, as a row of numbers. Spectra that are odd in the same way have similar rows.

Nothing of the ordinary object is used but its class. Wavelengths are at rest, so rows can be compared across
populations and model versions. A row has these parts:

    name      what it looks like, if it alerted
    form      how strong its narrow, medium and broad residuals are beside each other, and of which sign
    places    where they lie
    profile   the broad residual, from blue to red
    class     galaxy, quasar or star
"""

from collections.abc import Sequence
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from broker.records.assessment import Judged
from broker.records.embedding import PEAKS, PROFILE, PROFILE_BINS, SIZE
from broker.records.labels import judged_as
from broker.support.arrays import Floats

Traits = NDArray[np.int8]
"""One byte a number, so that a million rows are searched in memory."""

RELEASED_GRID = (3700.0, 7998.0, 3349)
"""Stands in where a record does not give its grid."""
NAME_SIZE, CLASS_SIZE, PLACE_SIZE, PROFILE_SIZE = 24, 4, 48, 52
WEIGHTS = {"name": 1.0, "form": 1.0, "places": 1.0, "profile": 1.0, "class": 0.5}

# Each of these has a value for the strongest narrow residual, the second, the medium one and the broad one.
CHANCE_SIGMA = np.array([3.0, 2.8, 2.5, 1.5])
"""How strong they are in an ordinary spectrum."""
PLACE_TOLERANCE = np.array([0.003, 0.003, 0.004, 0.015])
"""Within what share of the wavelength two of them count as being at one place."""

CLEAR_SIGMA = 2.0
"""Beyond chance by this much, a residual counts by its shape and no longer by its strength."""
PROFILE_STEP = 0.0167
"""The width of a bin in the logarithm of the wavelength, which is 5,000 km/s."""
ROW_SIZE = NAME_SIZE + 8 + PLACE_SIZE + PROFILE_SIZE + CLASS_SIZE
UNIT = 100
"""What 1 is stored as."""

_FREQUENCIES = np.random.RandomState(0).normal(size=PLACE_SIZE // 2) / PLACE_TOLERANCE.min()


def traits(records: Sequence[Judged]) -> Traits:
    """A row for each record. One without an embedding has only its name and class."""
    embedding = np.array([_embedding(record) for record in records]).reshape(-1, SIZE)
    first, last, pixels = np.array([record.grid or RELEASED_GRID for record in records]).reshape(-1, 3).T
    narrow = np.array([(each.residual_wavelength or 1, each.residual_strength or 0) for each in records]).reshape(-1, 2)
    with np.errstate(all="ignore"):  # A foreign record may hold any numbers.
        start, extent = np.log(first)[:, None], np.log(last / first)[:, None]
        peaks = embedding[:, PEAKS]
        places = np.column_stack([np.log(narrow[:, 0]), start + extent * peaks[:, ::2] / (pixels[:, None] - 1)])
        signed = np.column_stack([narrow[:, 1], peaks[:, 1::2]])
        strengths = _saturated(np.sign(signed) * np.maximum(abs(signed) - CHANCE_SIGMA, 0), CLEAR_SIGMA)
        parts = {
            "name": np.array([_code(record.looks_like, NAME_SIZE) for record in records]).reshape(-1, NAME_SIZE),
            "form": np.hstack([strengths.clip(min=0), (-strengths).clip(min=0)]),
            "places": _places(places, strengths),
            "profile": _profile(embedding[:, PROFILE], start, extent),
            "class": np.array([_code(judged_as(each), CLASS_SIZE) for each in records]).reshape(-1, CLASS_SIZE),
        }
        rows = np.hstack([WEIGHTS[name] * part for name, part in parts.items()])
        return np.asarray(np.nan_to_num(UNIT * rows).round().clip(-127, 127), np.int8)


def _embedding(record: Judged) -> list[float]:
    return record.embedding if record.embedding and len(record.embedding) == SIZE else [0.0] * SIZE


def _saturated(rows: Floats, knee: float) -> Floats:
    """Rows much longer than the knee get a length of one, and shorter ones stay short."""
    return np.asarray(rows / np.sqrt((rows**2).sum(axis=1, keepdims=True) + knee**2))


@lru_cache(maxsize=1024)
def _code(word: str | None, size: int) -> Floats:
    """A fixed direction for each word, at nearly a right angle to any other's, so that the set of words stays open."""
    if not word:
        return np.zeros(size)
    return np.asarray(np.random.RandomState(crc32(word.encode())).choice([-1, 1], size) / np.sqrt(size))


def _places(places: Floats, strengths: Floats) -> Floats:
    """Random Fourier features: the product of two rows is large where they have peaks of one sign at one place."""
    phases = places[:, :, None] * _FREQUENCIES * (PLACE_TOLERANCE.min() / PLACE_TOLERANCE)[:, None]
    waves = np.concatenate([np.cos(phases), np.sin(phases)], axis=2) / np.sqrt(len(_FREQUENCIES))
    return _saturated(np.einsum("np,npf->nf", strengths, waves), 0.5)


def _profile(profile: Floats, start: Floats, extent: Floats) -> Floats:
    """On bins that all grids share. They wrap around, so that few bins serve any range of wavelengths."""
    bins = (
        np.nan_to_num((start + extent * (np.arange(PROFILE_BINS) + 0.5) / PROFILE_BINS) / PROFILE_STEP) % PROFILE_SIZE
    )
    lower, rows, shared = bins.astype(int), np.arange(len(profile))[:, None], np.zeros((len(profile), PROFILE_SIZE))
    np.add.at(shared, (rows, lower % PROFILE_SIZE), profile * (1 - bins + lower))
    np.add.at(shared, (rows, (lower + 1) % PROFILE_SIZE), profile * (bins - lower))
    return _saturated(shared, np.sqrt(PROFILE_BINS))
