"""Calibrating the comparison of epochs on the objects that a training set has more than once."""

from collections.abc import Iterator, Sequence

import numpy as np

from broker.detect.changes.calibration import ChangeCalibration
from broker.detect.changes.comparison import Comparison, compare
from broker.detect.changes.history import History
from broker.detect.changes.shapes import shipped_shapes
from broker.model.training.shards import Shard
from broker.records.epoch import Epoch
from broker.spectra.objects import object_labels

MOST_OBJECTS, MOST_EPOCHS = 5_000, 4


def calibrate_changes(shards: Sequence[Shard]) -> ChangeCalibration:
    """Each object gives one pair, so that a star which is observed every night does not speak for all."""
    return ChangeCalibration.fit(filter(None, map(_first_pair, _histories(shards))))


def _histories(shards: Sequence[Shard]) -> Iterator[History]:
    identities = [shard.read("rows")["identity"].copy() for shard in shards]
    starts = np.cumsum([0, *map(len, identities)])
    labels = object_labels(np.concatenate(identities))
    order = np.argsort(labels, kind="stable")
    _, firsts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    for first, count in zip(firsts[counts > 1][:MOST_OBJECTS], counts[counts > 1], strict=False):
        rows = order[first : first + min(count, MOST_EPOCHS)]
        homes = starts.searchsorted(rows, side="right") - 1
        messages = (shards[home].epoch(row - starts[home]) for home, row in zip(homes, rows, strict=True))
        yield History(map(Epoch.decode, filter(None, messages)))


def _first_pair(history: History) -> Comparison | None:
    return compare(history.epochs[0], history.epochs[1], shipped_shapes()) if len(history.epochs) > 1 else None
