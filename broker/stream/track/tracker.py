"""What becomes of each epoch, whether it comes from a file or from Kafka."""

from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from broker.detect.changes.history import History, Judge, Judgement
from broker.detect.changes.shapes import shapes_of
from broker.model.frozen import Model
from broker.records.epoch import Epoch
from broker.spectra.objects import Identity
from broker.stream.track.index import MOST_EPOCHS, Index

Outcome = Literal["first", "compared", "not_comparable", "repeat", "loaded", "unreadable"]


class Tracked(NamedTuple):
    outcome: Outcome
    judgements: list[Judgement]
    epochs: list[Epoch]
    """The object's history, with the new epoch."""


@lru_cache(1)
def judge_of(model: Model, alert_rate: float | None) -> Judge:
    """A model gives only the alert rate, the calibration and the phenomena, so any survey's spectra can be compared."""
    manifest, phenomena = model.manifest, next(iter(model.populations.values())).phenomena
    rate = manifest.recipe.alert_rate if alert_rate is None else alert_rate
    return Judge(rate, manifest.changes, shapes_of(*phenomena))


def track_epoch(epoch: Epoch, index: Index, judge: Judge) -> Tracked:
    """File an epoch, and compare it with its object's others. Science is never compared with tests."""
    identity, purposes = Identity.of(epoch.header), ("science", epoch.header.purpose)
    latest = list(islice((each for each in index.epochs_of(identity) if each.header.purpose in purposes), MOST_EPOCHS))
    history = History(reversed(latest))
    if not index.add(epoch, identity) or (place := history.add(epoch)) is None:
        return Tracked("repeat", [], history.epochs)
    if not latest:
        return Tracked("first", [], history.epochs)
    judgements = [each for each in judge.news(history, place) if each.later.header.purpose == epoch.header.purpose]
    return Tracked("compared" if judgements else "not_comparable", judgements, history.epochs)
