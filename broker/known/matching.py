"""Which records are already in a catalogue."""

import logging
import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Literal, TypeVar, get_args

import numpy as np

from broker.known.tables import read_positions
from broker.records.alert import Alert
from broker.records.assessment import Counterpart, Judged
from broker.spectra.objects import unit_vector
from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

RADIUS_ARCSEC, WIDEST_ARCSEC = 2.0, 3600.0

Keep = Literal["all", "unknown", "known"]
File = str | PathLike[str]
Finding = TypeVar("Finding", bound=Judged)


class Catalogue:
    """One table, sorted by declination. A search measures true angles in one band, so the poles are not special."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        ra, dec, self._name_of, columns = read_positions(path)
        first, missing = int(np.isnan(dec).argmin()), np.count_nonzero(np.isnan(dec))
        self.description = (
            f"{self.name}: {len(dec) - missing:,} of {len(dec):,} rows have a position in {columns}. "
            f"The first, {self._name_of(first)}, lies at RA {ra[first]:.5f}°, Dec {dec[first]:+.5f}°."
        )
        if missing:
            log.warning("%s: %d of %d rows have no position", path, missing, len(dec))
        self._rows = np.argsort(dec)[: len(dec) - missing]
        self._ra, self._dec = np.radians(ra[self._rows]), np.radians(dec[self._rows])

    def nearest(self, ra: float, dec: float, radius: float) -> Counterpart | None:
        """Within `radius` arcseconds of a position in degrees."""
        ra, dec, reach = math.radians(ra), math.radians(dec), math.radians(radius / 3600)
        start, stop = self._dec.searchsorted((dec - reach, dec + reach))
        if start == stop:
            return None
        ras, decs = self._ra[start:stop], self._dec[start:stop]
        haversines = np.sin((decs - dec) / 2) ** 2 + math.cos(dec) * np.cos(decs) * np.sin((ras - ra) / 2) ** 2
        best = haversines.argmin()
        separation = 3600 * math.degrees(2 * math.asin(math.sqrt(min(haversines[best], 1))))
        if separation > radius:
            return None
        name = self._name_of(int(self._rows[start + best]))
        return Counterpart(name=name, separation=round(separation, 2), catalog=self.name)


class Known:
    """Tables of positions, such as an export from TNS, a quasar catalogue or a watch list.

    radius: how near a match must be, in arcseconds.
    keep: "unknown" drops the records that match, and "known" drops those that do not.
    """

    def __init__(self, files: File | Iterable[File], *, radius: float = RADIUS_ARCSEC, keep: Keep = "all") -> None:
        if not 0 < radius <= WIDEST_ARCSEC:
            raise BrokerError(f"a match's radius is above 0 and up to {WIDEST_ARCSEC:g} arcseconds, not {radius}")
        if keep not in get_args(Keep):
            raise BrokerError(f"keep is one of {', '.join(get_args(Keep))}, not {keep!r}")
        self._radius, self._keep = radius, keep
        self.files = [Path(file) for file in ([files] if isinstance(files, str | PathLike) else files)]
        self._catalogues = list(map(Catalogue, self.files))
        self.descriptions = [catalogue.description for catalogue in self._catalogues]
        """For each table, the columns that were taken, how many rows, and where the first one lies."""

    def nearest(self, ra: float | None, dec: float | None) -> Counterpart | None:
        """The nearest entry of any table within the radius of a position in degrees."""
        if ra is None or dec is None or unit_vector(ra, dec) is None:
            return None
        found = filter(None, (catalogue.nearest(ra, dec, self._radius) for catalogue in self._catalogues))
        return min(found, key=lambda counterpart: counterpart.separation, default=None)

    def mark(self, record: Finding) -> Finding | None:
        """The record with `known` set, or None if it is not to be kept.

        A group is kept if any of its members would be. An instrument notice is always kept.
        """
        if isinstance(record, Alert) and record.group:
            wanted = (self._keeps(self.nearest(member.ra, member.dec)) for member in record.group.members)
            return record if record.kind == "instrument" or any(wanted) else None
        counterpart = self.nearest(record.ra, record.dec)
        if not self._keeps(counterpart):
            return None
        return record if counterpart == record.known else record.model_copy(update={"known": counterpart})

    def _keeps(self, counterpart: Counterpart | None) -> bool:
        return self._keep in ("all", "known" if counterpart else "unknown")
