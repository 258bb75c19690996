"""Every epoch so far, in SQLite, by its object's name and by its position. It is a copy of what Kafka holds."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from zlib import crc32

from broker.records.epoch import Epoch
from broker.spectra.objects import MATCH_RADIANS, Identity, cell, cells_near
from broker.stream.kafka.bookmark import Offsets
from broker.support.errors import BrokerError, Rejection

MOST_EPOCHS = 1_000
"""An epoch is compared with at most this many of its object's latest, which bounds the work for a standard star."""
CACHE_MB = 96
APPLICATION_ID = 0x4E42_4931
"""Marks a file as an index with these tables."""

# Four epochs fill a page of 8 kB. With a write-ahead log, a power cut costs only the latest commits.
_SETTINGS = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = {64 * 2**20};
    PRAGMA cache_size = -{CACHE_MB * 1024};
"""
_TABLES = f"""
    BEGIN IMMEDIATE;
    PRAGMA application_id = {APPLICATION_ID};
    CREATE TABLE IF NOT EXISTS epochs (
        id INTEGER PRIMARY KEY, name TEXT, cell INTEGER, x REAL, y REAL, z REAL, message BLOB
    );
    CREATE TABLE IF NOT EXISTS places (topic TEXT, part INTEGER, next INTEGER, PRIMARY KEY (topic, part));
    COMMIT;
"""
# The rows of release 0.2.0 keep null in the new columns. They are still found, and are checked by decoding alone.
_SECOND_VERSION = """
    BEGIN IMMEDIATE;
    PRAGMA user_version = 2;
    ALTER TABLE epochs ADD COLUMN namer TEXT;
    ALTER TABLE epochs ADD COLUMN checksum INTEGER;
    DROP INDEX IF EXISTS by_name;
    DROP INDEX IF EXISTS by_position;
    CREATE INDEX by_name ON epochs (name, checksum);
    CREATE INDEX by_position ON epochs (cell, namer, x, y, z) WHERE cell IS NOT NULL;
    CREATE TABLE told (alert_id BLOB PRIMARY KEY) WITHOUT ROWID;
    COMMIT;
"""
# Three ranges of the index, which pass over the other objects that the same survey has named, however many they are.
_BY_POSITION = " UNION ALL ".join(
    f"SELECT id FROM epochs WHERE cell = ?1 AND namer {other} "
    "AND x BETWEEN ?3 AND ?4 AND y BETWEEN ?5 AND ?6 AND z BETWEEN ?7 AND ?8"
    for other in ("IS NULL", "< ?2", "> ?2")
)
_NOBODY = "no survey"  # Surveys' names are in capitals.


class WrongIndexError(BrokerError):
    """The index is no copy of the topic: it is damaged, or was built from another."""


class Index:
    """One process holds the file at a time. Nothing is kept until `commit`."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with explaining(path), ExitStack() as on_failure:
            self._db = sqlite3.connect(path, timeout=1, check_same_thread=False)
            on_failure.callback(self.close)
            if self._ask("SELECT count(*) FROM sqlite_master") and self._ask("PRAGMA application_id") != APPLICATION_ID:
                raise BrokerError(f"{path} is some other database: give track a file of its own with --index")
            self._db.executescript(_SETTINGS + _TABLES)
            if not self._ask("PRAGMA user_version"):
                self._db.executescript(_SECOND_VERSION)
            on_failure.pop_all()

    def close(self) -> None:
        self._db.close()

    def add(self, epoch: Epoch, identity: Identity) -> bool:
        """False for an exact copy of an earlier one, which is not filed."""
        checksum = crc32(epoch.message)
        copies = "SELECT count(*) FROM epochs WHERE name = ? AND checksum = ? AND message = ?"
        if self._ask(copies, identity.name, checksum, epoch.message):
            return False
        place = (cell(identity.position), *identity.position) if identity.position else (None,) * 4
        row = identity.name, *place, epoch.message, identity.namer, checksum
        self._db.execute("INSERT INTO epochs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        return True

    def epochs_of(self, identity: Identity) -> Iterator[Epoch]:
        """Those of the same object, from the last to arrive backwards."""
        rows = set(self._db.execute("SELECT id FROM epochs WHERE name = ?", (identity.name,)))
        if position := identity.position:
            box = [coordinate + reach for coordinate in position for reach in (-MATCH_RADIANS, MATCH_RADIANS)]
            namer = _NOBODY if identity.namer is None else identity.namer
            for near in cells_near(position):
                rows.update(self._db.execute(_BY_POSITION, (near, namer, *box)))
        for row in sorted(rows, reverse=True):
            stored = self._db.execute("SELECT CAST(message AS BLOB), checksum FROM epochs WHERE id = ?", row).fetchone()
            epoch, other = _opened(*stored or (None, None))
            if identity.matches(other):
                yield epoch

    def note_told(self, alert_id: bytes) -> bool:
        """Whether the alert is new."""
        return self._db.execute("INSERT OR IGNORE INTO told VALUES (?)", (alert_id,)).rowcount > 0

    def places(self) -> dict[str, Offsets]:
        """How far each topic had been read at the last commit, by the topic's id."""
        places: dict[str, Offsets] = {}
        for topic, partition, offset in self._db.execute("SELECT topic, part, next FROM places"):
            if not isinstance(offset, int):
                raise WrongIndexError("its place in the topic is damaged")
            places.setdefault(topic, {})[partition] = offset
        return places

    def commit(self, places: dict[str, Offsets] | None = None) -> None:
        rows = [(topic, *place) for topic, offsets in (places or {}).items() for place in offsets.items()]
        self._db.executemany("INSERT OR REPLACE INTO places VALUES (?, ?, ?)", rows)
        self._db.commit()

    def size(self) -> int:
        """In bytes."""
        return int(self._ask("PRAGMA page_count") * self._ask("PRAGMA page_size"))

    def _ask(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]


@lru_cache(maxsize=MOST_EPOCHS + 100)  # An object that is monitored has its whole history read for each new epoch.
def _opened(message: bytes | None, checksum: int | None) -> tuple[Epoch, Identity]:
    if checksum in (None, crc32(message or b"")):
        with suppress(Rejection):
            return (epoch := Epoch.decode(message)), Identity.of(epoch.header)
    raise WrongIndexError("an epoch in it is damaged")


def set_aside(path: Path) -> Path:
    """Rename a closed index. It is not deleted, since Kafka may no longer have all that it holds."""
    aside = Path(f"{path}.old-{time.time_ns()}")
    for ending in ("-wal", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").rename(f"{aside}{ending}")
    return aside


def default_path(topic_id: str) -> Path:
    """In the user's cache folder, with a file for each topic, so that two deployments never share a history."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    nearest = next(folder for folder in (cache, *cache.parents) if folder.exists())
    if not (cache.is_absolute() and os.access(nearest, os.W_OK)):
        cache = Path(tempfile.gettempdir(), f"cache-{os.getuid()}")
    return cache / "novelty-broker" / f"track-{sha256(topic_id.encode()).hexdigest()[:16]}.sqlite"


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file and the remedy."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        remedies = {
            "SQLITE_BUSY": "another track is using it",
            "SQLITE_NOTADB": "if it is a damaged index, delete it, and track will rebuild it",
        }
        if name.startswith("SQLITE_CORRUPT"):
            raise WrongIndexError(str(error)) from None
        remedy = remedies.get(name, "it needs a disk that it can write to, with room")
        raise BrokerError(f"cannot use the index {path} ({error}): {remedy}") from None
