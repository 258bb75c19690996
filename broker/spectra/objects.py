"""When two observations are of the same object.

If one survey gave both an `object_id`, these decide. Otherwise they are of one object if they lie within 1.5 arcsec.
An observation with neither an `object_id` nor a position is the same only as another copy of itself.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import combinations, count, product
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from broker.spectra.instruments import survey_name

MATCH_ARCSEC = 1.5
MATCH_RADIANS = math.radians(MATCH_ARCSEC / 3600)
"""At so small an angle, this is also the distance between two unit vectors."""
CELL_RADIANS = 64 * MATCH_RADIANS
"""Wide enough that a search for neighbours mostly stays in one cell."""
_CELLS_ACROSS = 2**13
SHORTEST_SDSS_ID = 8

IDENTITY_ROW = np.dtype([("name", np.int64), ("namer", np.int64), ("position", np.float64, 3)])
"""An `Identity` in an array. Text is hashed, no namer is 0, and no position is NaN."""

Vector = tuple[float, float, float]


class Observed(Protocol):
    """A spectrum, a score record, an alert or a member of a group."""

    @property
    def spectrum_id(self) -> str: ...
    @property
    def object_id(self) -> str | None: ...
    @property
    def survey(self) -> str | None: ...
    @property
    def ra(self) -> float | None: ...
    @property
    def dec(self) -> float | None: ...


class Identity(NamedTuple):
    """What tells an observation's object from others."""

    name: str
    """The survey with the `object_id`, or else with the `spectrum_id`. Equal names mean one object."""
    namer: str | None
    """The survey, or its catalogue, that gave the `object_id`. None if there is no `object_id`."""
    position: Vector | None

    @classmethod
    def of(cls, observed: Observed) -> Self:
        survey, position = survey_name(observed.survey), unit_vector(observed.ra, observed.dec)
        if observed.object_id:
            return cls(f"{survey}\nobject\n{observed.object_id}", _namer(survey, observed.object_id), position)
        return cls(f"{survey}\nspectrum\n{observed.spectrum_id}", None, position)

    def matches(self, other: Self) -> bool:
        """Whether both are of the same object."""
        if self.name == other.name:
            return True
        return _position_decides(self.namer, other.namer) and self.distance(other) <= MATCH_RADIANS

    def distance(self, other: Self) -> float:
        """In radians, for small angles. It is infinite if either has no position."""
        return math.dist(self.position, other.position) if self.position and other.position else math.inf


def _namer(survey: str, object_id: str) -> str:
    """The SDSS has numbered its objects several times (objID, CATALOGID, SDSS_ID), each time with another length."""
    is_catalogued = survey == "SDSS" and object_id.isdecimal() and len(object_id) >= SHORTEST_SDSS_ID
    return f"{survey} {len(object_id)}" if is_catalogued else survey


def _position_decides(namer: object, other_namer: object) -> bool:
    return namer is None or namer != other_namer


def unit_vector(ra: float | None, dec: float | None) -> Vector | None:
    """The direction of a position in degrees. Senders write RA = Dec = 0 when they have no position."""
    if ra is None or dec is None or (ra % 360 == 0 and dec == 0):
        return None
    ra, dec = math.radians(ra), math.radians(dec)
    return math.cos(dec) * math.cos(ra), math.cos(dec) * math.sin(ra), math.sin(dec)


def cell(position: Vector) -> int:
    """The number of the cell to file a position under. Cells are cubes in space, so RA 0 and the poles are ordinary."""
    return _cell_number(*map(_cell_index, position))


def cells_near(position: Vector) -> list[int]:
    """Every cell that may hold a position within 1.5 arcsec of this one."""
    indices = [{_cell_index(each - MATCH_RADIANS), _cell_index(each + MATCH_RADIANS)} for each in position]
    return [_cell_number(*corner) for corner in product(*indices)]


def _cell_index(coordinate: float) -> int:
    return int(coordinate / CELL_RADIANS + _CELLS_ACROSS / 2)


def _cell_number(x: int, y: int, z: int) -> int:
    return (x * _CELLS_ACROSS + y) * _CELLS_ACROSS + z


class Objects:
    """Numbers the objects of a stream from 0. Beyond `limit`, it forgets the one that was seen longest ago."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit, self._next_number = limit, count()
        # An object keeps one identity for each namer, so repeated observations take no more memory.
        self._identities: OrderedDict[int, list[Identity]] = OrderedDict()
        self._by_name: dict[str, int] = {}
        self._by_namer_and_cell: dict[str | None, dict[int, list[int]]] = {}

    def __len__(self) -> int:
        return len(self._identities)

    def find(self, observed: Observed) -> int | None:
        """The number of its object, if that is known."""
        return self._find(Identity.of(observed))

    def add(self, observed: Observed) -> tuple[int, bool]:
        """The number of its object, and whether the object is new."""
        identity = Identity.of(observed)
        found = self._find(identity)
        number = next(self._next_number) if found is None else found
        self._file(number, identity)
        self._identities.move_to_end(number)
        if self._limit is not None and len(self) > self._limit:
            self.forget(next(iter(self._identities)))
        return number, found is None

    def forget(self, number: int) -> None:
        for identity in self._identities.pop(number):
            del self._by_name[identity.name]
            if identity.position:
                cells, place = self._by_namer_and_cell[identity.namer], cell(identity.position)
                cells[place].remove(number)
                if not cells[place]:
                    del cells[place]
                if not cells:
                    del self._by_namer_and_cell[identity.namer]

    def _find(self, identity: Identity) -> int | None:
        if identity.name in self._by_name:
            return self._by_name[identity.name]
        return min(self._neighbours(identity), default=(0, None))[1]

    def _neighbours(self, identity: Identity) -> Iterator[tuple[float, int]]:
        """The distance and number of each object that matches by position."""
        for namer, cells in self._by_namer_and_cell.items():
            if identity.position and _position_decides(identity.namer, namer):
                for number in (number for place in cells_near(identity.position) for number in cells.get(place, ())):
                    known = self._identities[number]
                    distance = min(map(identity.distance, known))
                    if distance <= MATCH_RADIANS and all(_position_decides(identity.namer, k.namer) for k in known):
                        yield distance, number

    def _file(self, number: int, identity: Identity) -> None:
        known = self._identities.setdefault(number, [])
        earlier = next((each for each in known if each.namer == identity.namer), None)
        if earlier and (earlier.position or not identity.position):
            return
        if earlier:  # It has the same name, and now gains a position.
            known.remove(earlier)
        known.append(identity)
        self._by_name[identity.name] = number
        if identity.position:
            cells = self._by_namer_and_cell.setdefault(identity.namer, {})
            cells.setdefault(cell(identity.position), []).append(number)


def identity_rows(observations: Iterable[Observed]) -> NDArray[np.void]:
    """Identities as an array, which can be stored and joined to others."""
    rows = (
        (text_hash(name), 0 if namer is None else text_hash(namer), position or (math.nan,) * 3)
        for name, namer, position in map(Identity.of, observations)
    )
    return np.fromiter(rows, IDENTITY_ROW)


def object_labels(rows: NDArray[np.void]) -> NDArray[np.uint64]:
    """A label for each of `identity_rows`, shared by all that a chain of matches joins, whatever their order."""
    from scipy.sparse import coo_array  # Subscribers import this module, and SciPy is slow to import.
    from scipy.sparse.csgraph import connected_components

    names, name_of_row = np.unique(rows["name"], return_inverse=True)
    first, second = name_of_row[_close_pairs(rows)]
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(names), len(names)))
    component = connected_components(links, directed=False)[1]
    lowest_name = names[np.unique(component, return_index=True)[1]]
    labels: NDArray[np.uint64] = lowest_name[component][name_of_row].view(np.uint64)
    return labels


def _close_pairs(rows: NDArray[np.void]) -> NDArray[np.intp]:
    """Two arrays of row numbers. Rows at one very place are joined through one of them, to keep the pairs few."""
    from scipy.spatial import KDTree

    placed, pairs = ~np.isnan(rows["position"][:, 0]), [np.empty((2, 0), np.intp)]
    namers = np.unique(rows["namer"][placed]).tolist()
    trees: list[tuple[NDArray[np.intp], Any]] = []
    for namer in namers if len(namers) > 1 or namers == [0] else []:
        chosen = np.flatnonzero(placed & (rows["namer"] == namer))
        if namer == 0:
            _, firsts, place = np.unique(rows["position"][chosen], axis=0, return_index=True, return_inverse=True)
            pairs.append(np.stack([chosen, chosen[firsts][place.ravel()]]))
            chosen = chosen[firsts]
        tree = KDTree(rows["position"][chosen], balanced_tree=False)
        if namer == 0:
            pairs.append(chosen[tree.query_pairs(MATCH_RADIANS, output_type="ndarray").T])
        trees.append((chosen, tree))
    for (chosen, tree), (others, other_tree) in combinations(trees, 2):
        close = tree.sparse_distance_matrix(other_tree, MATCH_RADIANS, output_type="ndarray")
        pairs.append(np.stack([chosen[close["i"]], others[close["j"]]]))
    return np.hstack(pairs)


def text_hash(text: str) -> int:
    """64 bits that are the same in every process."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
