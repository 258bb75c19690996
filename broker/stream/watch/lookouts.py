"""Sorting score records by model and purpose, so that each is compared only with its like."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from broker.detect.groups.search import GroupSearch
from broker.detect.groups.window import DEFAULT_WINDOW
from broker.detect.misfit.embedding import SIZE
from broker.model.frozen import Model
from broker.model.store.registry import Registry
from broker.records.assessment import Assessment
from broker.spectra.observation import Purpose
from broker.stream.runtime.metrics import Outcome
from broker.stream.watch.lookout import Lookout, Sighting
from broker.stream.watch.window import is_comparable
from broker.support.errors import BrokerError
from broker.support.text import printable

log = logging.getLogger(__name__)

MODELS = 3
"""Versions that keep their windows. Two score side by side for a moment after a promotion."""
RETRY_SECONDS = 5.0
MISSING_REMEMBERED = 100


def search_of(model: Model) -> GroupSearch:
    if not model.detectors.misfit:
        raise BrokerError(
            f"model {model.version} has no misfit test (its recipe sets rare_share = 1), so its score records carry "
            "no embedding and no group can be found in them: train one with the default recipe"
        )
    reference = model.detectors.misfit.reference
    if reference.embedding.shape[1] != SIZE:
        raise BrokerError(f"model {model.version} describes spectra in another way than this release: train anew")
    return GroupSearch(reference, model.manifest.recipe.preprocessing.grid)


def read_score(value: bytes | None) -> Assessment | None:
    with suppress(ValidationError):
        return Assessment.model_validate_json(value or b"")
    return None


class Lookouts:
    """One lookout for each purpose under each of the models that scored last."""

    def __init__(self, registry: Registry, report: Callable[[Sighting], None], size: int = DEFAULT_WINDOW) -> None:
        self.science: Lookout | None = None
        """The one that had the latest science record."""
        self._registry, self._lookout = registry, partial(Lookout, report=report, size=size)
        self._models: OrderedDict[str, tuple[GroupSearch, dict[Purpose, Lookout]]] = OrderedDict()
        self._retry_at: dict[str, float] = {}

    def __iter__(self) -> Iterator[Lookout]:
        return (lookout for _, lookouts in self._models.values() for lookout in lookouts.values())

    def add(self, record: Assessment) -> Outcome:
        if record.verdict == "out_of_scope" or record.p_value is None:
            return "set_aside"
        if record.model_version not in self._models and not self._load(record.model_version):
            return "no_reference"
        if not is_comparable(record):
            return "unreadable"
        self._models.move_to_end(record.model_version)
        search, lookouts = self._models[record.model_version]
        if record.purpose not in lookouts:
            lookouts[record.purpose] = self._lookout(search, planted=record.purpose in ("test", "injected"))
        if record.purpose == "science":
            self.science = lookouts["science"]
        return "counted" if lookouts[record.purpose].add(record) else "repeat"

    def finish(self) -> None:
        for lookout in self:
            lookout.finish()

    def _load(self, version: str) -> bool:
        if time.monotonic() < self._retry_at.get(version, 0):
            return False
        try:
            self._models[version] = search_of(self._registry.load(version)), {}
        except BrokerError as error:
            if version not in self._retry_at:
                log.error("not looking for groups among the scores of one model: %s", printable(str(error)[:500]))
            self._retry_at = dict(list(self._retry_at.items())[-MISSING_REMEMBERED:])
            self._retry_at[version] = time.monotonic() + RETRY_SECONDS
            return False
        if len(self._models) > MODELS:
            for lookout in self._models.popitem(last=False)[1][1].values():
                lookout.finish()
        return True
