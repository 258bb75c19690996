"""Records that are odd in a chosen way."""

import numpy as np

from broker.records.embedding import PEAKS, PROFILE, PROFILE_BINS, SIZE, TYPE
from tests.rig.alerts import alert, preview, score

GRID = (3700.0, 8000.0, 3350)


def oddity(line=None, bump=None, strength=10, host=0, grid=GRID, seed=0):
    """The fields of a spectrum with a narrow line, or a broad bump, at a rest wavelength."""
    rng, embedding = np.random.default_rng(seed), np.zeros(SIZE)
    embedding[TYPE], embedding[PROFILE] = host, 0.5 * rng.normal(size=PROFILE_BINS)
    if bump:
        place = np.log(bump / grid[0]) / np.log(grid[1] / grid[0])
        embedding[PROFILE] += strength * np.exp(-0.5 * (np.arange(PROFILE_BINS) + 0.5 - place * PROFILE_BINS) ** 2)
        embedding[PEAKS][4:] = place * grid[2], strength
    narrow = (line, strength) if line else (rng.uniform(*grid[:2]), 3)
    return {
        "embedding": embedding.tolist(),
        "grid": grid,
        "residual_wavelength": narrow[0],
        "residual_strength": narrow[1],
    }


def odd_score(name, fields=None, **how):
    return score(name, **oddity(**how) | (fields or {}))


def odd_alert(name, fields=None, **how):
    return alert(name, **oddity(**how) | {"preview": preview()} | (fields or {}))
