"""The phenomena that a model version knows."""

import math
from typing import NamedTuple

from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import Library
from broker.detect.phenomena.searches import KnownThings
from broker.model.manifest import Scope


class Phenomena(NamedTuple):
    definitions: tuple[Phenomenon, ...]
    library: Library

    def in_population(self, scope: Scope) -> KnownThings:
        possible = (each for each in self.definitions if scope.classes[0] in each.classes)
        return KnownThings(possible, self.library, scope.grid, scope.resolving_power or math.inf)
