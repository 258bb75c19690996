"""A few members' embeddings, kept in a group's alert so that a restarted `watch` knows the group again."""

import numpy as np

from broker.detect.groups.sample import Sample
from broker.records.embedding import SIZE

FINGERPRINTS = 12


def fingerprints(members: Sample) -> list[list[float]]:
    sample = members[:: -(-len(members) // FINGERPRINTS)]
    rows = np.column_stack([sample.embedding, sample.residual_pixel, sample.residual_strength]).astype(float).round(2)
    return [[*row, round(z, 5)] for row, z in zip(rows.tolist(), sample.redshift.tolist(), strict=True)]


def from_fingerprints(rows: list[list[float]]) -> Sample | None:
    """As much of some spectra as decides whether they lie in a group's region."""
    if {len(row) for row in rows} != {SIZE + 3}:
        return None
    table, ones, zeros = np.array(rows, np.float32), np.ones(len(rows)), np.zeros(len(rows), int)
    return Sample(table[:, :-3], table[:, -3], table[:, -2], table[:, -1], ones, ones, zeros, zeros)
