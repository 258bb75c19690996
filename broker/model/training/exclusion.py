"""Leaving chosen objects out of shards. The cached shards stay whole, so a new choice reads no file again."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from broker.model.training.shards import Shard
from broker.spectra.objects import Observed, identity_rows, object_labels
from broker.support.arrays import Bools


def without_objects(shards: Sequence[Shard], objects: Iterable[Observed], reason: str, scratch: Path) -> list[Shard]:
    """The shards without any spectrum of these objects, which are counted as left out for the reason."""
    identities = [identity_rows(objects), *(shard.read("rows")["identity"].copy() for shard in shards)]
    unwanted, *labels = np.split(object_labels(np.concatenate(identities)), np.cumsum(list(map(len, identities[:-1]))))
    return [
        _part(shard, keep, reason, scratch / f"without-{number}")
        if not (keep := ~np.isin(own, unwanted)).all()
        else shard
        for number, (shard, own) in enumerate(zip(shards, labels, strict=True))
    ]


def _part(shard: Shard, keep: Bools, reason: str, folder: Path) -> Shard:
    """A shard of some of the rows, which shares the pixels of the whole."""
    rows, epochs = shard.read("rows")[keep], [shard.epoch(row) for row in np.flatnonzero(keep).tolist()]
    rows["epoch_end"] = np.cumsum(list(map(len, epochs)))
    folder.mkdir()
    np.save(folder / "rows.npy", rows)
    np.save(folder / "epochs.npy", np.frombuffer(b"".join(epochs), "u1"))
    for name in ("flux.npy", "ivar.npy"):
        (folder / name).symlink_to((shard.folder / name).absolute())
    return shard.model_copy(update={"folder": folder, "left_out": shard.left_out | {reason: int((~keep).sum())}})
