"""Every epoch so far, in SQLite, by its object's name and by its position."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from broker.records.epoch import Epoch
from broker.spectra.objects import MATCH_RADIANS, Identity, cell, cells_near
from broker.support.errors import BrokerError

MOST_EPOCHS = 50
"""Of one object, the latest to arrive that are looked at. It bounds the work for a standard star."""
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
    CREATE INDEX IF NOT EXISTS by_name ON epochs (name);
    CREATE INDEX IF NOT EXISTS by_position ON epochs (cell, x, y, z) WHERE cell IS NOT NULL;
    CREATE TABLE IF NOT EXISTS places (topic TEXT, part INTEGER, next INTEGER, PRIMARY KEY (topic, part));
    COMMIT;
"""
_BY_NAME = f"SELECT id FROM epochs WHERE name = ? ORDER BY id DESC LIMIT {MOST_EPOCHS}"
_BY_POSITION = f"""
    SELECT id FROM epochs WHERE cell = ? AND x BETWEEN ? AND ? AND y BETWEEN ? AND ? AND z BETWEEN ? AND ?
    ORDER BY x DESC, y DESC, z DESC, id DESC LIMIT {20 * MOST_EPOCHS}
"""


class Index:
    """One process holds the file at a time. Nothing is kept until `commit`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with explaining(path):
            self._db = sqlite3.connect(path, timeout=1, check_same_thread=False)
            if self._ask("SELECT count(*) FROM sqlite_master") and self._ask("PRAGMA application_id") != APPLICATION_ID:
                raise BrokerError(f"{path} is some other database: give track a file of its own with --index")
            self._db.executescript(_SETTINGS + _TABLES)

    def close(self) -> None:
        self._db.close()

    def add(self, epoch: Epoch, identity: Identity) -> None:
        place = (cell(identity.position), *identity.position) if identity.position else (None,) * 4
        self._db.execute("INSERT INTO epochs VALUES (NULL, ?, ?, ?, ?, ?, ?)", (identity.name, *place, epoch.message))

    def epochs_of(self, identity: Identity) -> list[Epoch]:
        """Those of the same object, in the order of their arrival."""
        rows = set(self._db.execute(_BY_NAME, (identity.name,)))
        if position := identity.position:
            box = [coordinate + reach for coordinate in position for reach in (-MATCH_RADIANS, MATCH_RADIANS)]
            for near in cells_near(position):
                rows.update(self._db.execute(_BY_POSITION, (near, *box)))
        latest = sorted(rows)[-MOST_EPOCHS:]
        epochs = (Epoch.decode(self._ask("SELECT message FROM epochs WHERE id = ?", *row)) for row in latest)
        return [epoch for epoch in epochs if identity.matches(Identity.of(epoch.header))]

    def read_to(self, topic: str) -> dict[int, int]:
        """The next offset in each partition of the topic with this id, as of the last commit."""
        return dict(self._db.execute("SELECT part, next FROM places WHERE topic = ?", (topic,)))

    def commit(self, topic: str = "", read_to: dict[int, int] | None = None) -> None:
        places = [(topic, *place) for place in (read_to or {}).items()]
        self._db.executemany("INSERT OR REPLACE INTO places VALUES (?, ?, ?)", places)
        self._db.commit()

    def rollback(self) -> None:
        self._db.rollback()

    def size(self) -> int:
        """In bytes."""
        return int(self._ask("PRAGMA page_count") * self._ask("PRAGMA page_size"))

    def _ask(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]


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
        remedies = {
            "SQLITE_BUSY": "another track is using it",
            "SQLITE_CORRUPT": "delete it, and track will rebuild it",
            "SQLITE_NOTADB": "if it is a damaged index, delete it, and track will rebuild it",
        }
        remedy = remedies.get(getattr(error, "sqlite_errorname", ""), "it needs a disk that it can write to, with room")
        raise BrokerError(f"cannot use the index {path} ({error}): {remedy}") from None
