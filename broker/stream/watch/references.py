"""The reference samples of the model versions whose score records `watch` holds."""

import logging
import time
from collections.abc import Callable, Container
from itertools import count

from broker.detect.groups.search import PopulationTests
from broker.model.frozen import Model
from broker.model.store.registry import Registry
from broker.records.assessment import Assessment
from broker.records.embedding import SIZE
from broker.support.errors import BrokerError
from broker.support.text import printable

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
MISSING_REMEMBERED = 100


def tests_of(model: Model) -> dict[str | None, PopulationTests]:
    """The group tests for each population of a version, by the name that score records give it."""
    tests: dict[str | None, PopulationTests] = {
        name: PopulationTests(each.reference, each.grid, each.lines)
        for name, each in model.populations.items()
        if each.reference is not None
    }
    if not tests:
        raise BrokerError(
            f"model {model.version} has no misfit test (its recipe sets rare_share = 1), so its score records carry "
            "no embedding and no group can be found in them: train one with the default recipe"
        )
    if any(each.reference.embedding.shape[1] != SIZE for each in tests.values()):
        raise BrokerError(f"model {model.version} describes spectra in another way than this release: train anew")
    if len(model.populations) == 1:  # The records of a version that holds only one need not name it.
        tests[None] = tests[model.population().name]
    return tests


class References:
    """Loads each version when its first record comes, and numbers its populations.

    A version is dropped only when it is not `in_use`, so any number of them can score side by side.
    """

    def __init__(self, registry: Registry, in_use: Callable[[], Container[str]]) -> None:
        self.tests: dict[int, PopulationTests] = {}
        """By the population's number."""
        self._registry, self._in_use, self._next_number = registry, in_use, count()
        self._numbers: dict[str, dict[str | None, int]] = {}
        self._retry_at: dict[str, float] = {}

    def number(self, record: Assessment) -> int | None:
        """The number of the record's population, or None if it has no reference sample."""
        if record.model_version not in self._numbers:
            self._load(record.model_version)
        return self._numbers.get(record.model_version, {}).get(record.population)

    def _load(self, version: str) -> None:
        if time.monotonic() < self._retry_at.get(version, 0):
            return
        try:
            populations = tests_of(self._registry.load(version))
        except BrokerError as error:
            if version not in self._retry_at:
                log.error("not looking for groups among the scores of one model: %s", printable(str(error)[:500]))
            self._retry_at = dict(list(self._retry_at.items())[-MISSING_REMEMBERED:])
            self._retry_at[version] = time.monotonic() + RETRY_SECONDS
            return
        self._drop_unused()
        numbers = {tests: next(self._next_number) for tests in dict.fromkeys(populations.values())}
        self._numbers[version] = {name: numbers[tests] for name, tests in populations.items()}
        self.tests.update((number, tests) for tests, number in numbers.items())

    def _drop_unused(self) -> None:
        in_use = self._in_use()
        for version in [each for each in self._numbers if each not in in_use]:
            for number in set(self._numbers.pop(version).values()):
                del self.tests[number]
