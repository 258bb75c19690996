"""Which version of a registry is current, and which were before it."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from broker.model.store.files import Folder
from broker.support.errors import BrokerError

FILE, LOCK = "promoted.json", "promoted.lock"
_NAMES: TypeAdapter[list[str]] = TypeAdapter(Annotated[list[str], Field(min_length=1)])


class Promotions:
    """promoted.json lists the versions that were promoted and not rolled back, with the current one last."""

    def __init__(self, folder: Folder, versions: Callable[[], list[str]]) -> None:
        self._folder, self._versions = folder, versions

    def current(self) -> str | None:
        return next(reversed(self._known_history()), None)

    def begin_with(self, version: str) -> None:
        """Make a registry's first version current, unless another already is."""
        with self._folder.locked(LOCK):
            if not self._folder.exists(FILE):
                self._folder.write(FILE, _NAMES.dump_json([version]))

    def promote(self, version: str) -> str:
        """A file that is damaged or missing starts anew with this version."""
        with self._folder.locked(LOCK):
            history = self._history() or []
            self._folder.write(FILE, _NAMES.dump_json(history if history[-1:] == [version] else [*history, version]))
        return version

    def rollback(self, check: Callable[[str], object]) -> str:
        """Return to the last other version that still exists. `check` raises if that one cannot be used."""
        while True:
            history, existing = self._known_history(), self._versions()
            earlier = history[:-1]
            while earlier and (earlier[-1] not in existing or earlier[-1] == history[-1]):
                earlier.pop()
            if not earlier:
                raise BrokerError(f"no version in {self._folder.name} was current before this one")
            check(earlier[-1])  # This can be slow, so it runs outside the lock.
            with self._folder.locked(LOCK):
                if self._history() == history:
                    self._folder.write(FILE, _NAMES.dump_json(earlier))
                    return earlier[-1]

    def _history(self) -> list[str] | None:
        """None if it is lost. A registry with a single version needs no file to tell which is current."""
        try:
            return _NAMES.validate_json(self._folder.read(FILE))
        except FileNotFoundError:
            return versions if len(versions := self._versions()) <= 1 else None
        except ValidationError:
            return None

    def _known_history(self) -> list[str]:
        if (history := self._history()) is None:
            problem = "damaged" if self._folder.exists(FILE) else "missing"
            remedy = f"run `novelty-broker models promote` with one of {', '.join(self._versions())}"
            raise BrokerError(f"{FILE} in {self._folder.name} is {problem}, so no version is current: {remedy}")
        return history
