"""The traits of every record in a score file. Those of a large file are kept beside it, for the next search."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from broker.records.assessment import Judged
from broker.records.filters import Finding
from broker.review import traits as traits_module
from broker.review.findings import bare_line, parse
from broker.review.similar import nearest
from broker.review.traits import ROW_SIZE, traits
from broker.spectra.objects import text_hash
from broker.support.atomic import written_whole
from broker.support.errors import BrokerError

LARGE_FILE_BYTES = 10_000_000
"""A smaller file is read in about the time that Python takes to start."""
LINES_AT_ONCE = 1024
_ENTRY = np.dtype([("name", np.int64), ("offset", np.int64), ("traits", np.int8, ROW_SIZE)])


def similar_in_file(path: Path, spectrum_id: str, top: int) -> list[Finding]:
    """The records of the other spectra that are most like this one, nearest first and each spectrum once."""
    index = _index(path)
    if not len(index):
        raise BrokerError(f"{path} has no scored spectra: give the JSON Lines of `score --output FILE.jsonl`")
    if not len(own := np.flatnonzero(index["name"] == text_hash(spectrum_id))):
        raise BrokerError(f"no spectrum named {spectrum_id} was scored in {path}")
    numbers = nearest(index["traits"], index["traits"][own[0]], top + 1)
    records = []
    with path.open("rb") as file:
        for offset in index["offset"][numbers[numbers != own[0]][:top]]:
            file.seek(offset)
            records.append(parse(bare_line(file.readline())))
    return records


def _index(path: Path) -> NDArray[np.void]:
    status = path.stat()
    if status.st_size < LARGE_FILE_BYTES:
        return _build(path)
    # The name changes with the file, and with the code that makes traits.
    stamp = text_hash(f"{status.st_size} {status.st_ctime_ns} {Path(traits_module.__file__).read_text('utf-8')}")
    kept = path.with_name(f".{path.name}.{stamp % 2**32:08x}.similar")
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(kept, mmap_mode="r"))
    index = _build(path)
    with suppress(OSError):  # In a folder that cannot be written, every search is as slow as the first.
        for stale in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.similar"):
            stale.unlink()
        with written_whole(kept) as partial, partial.open("wb") as file:
            np.save(file, index)
    return index


def _build(path: Path) -> NDArray[np.void]:
    entries, scored = bytearray(), _scored(path)
    while some := list(islice(scored, LINES_AT_ONCE)):
        names, offsets, records = zip(*some, strict=True)
        block = np.empty(len(some), _ENTRY)
        block["name"], block["offset"], block["traits"] = names, offsets, traits(records)
        entries += block.tobytes()
    return np.frombuffer(entries, _ENTRY)


def _scored(path: Path) -> Iterator[tuple[int, int, Judged]]:
    """The first record of each spectrum that has an embedding, after its hashed name and its place in the file."""
    offset, seen = 0, set()
    with path.open("rb") as file:
        for line in file:
            with suppress(ValidationError):
                record = parse(bare_line(line))
                if record.embedding and (name := text_hash(record.spectrum_id)) not in seen:
                    seen.add(name)
                    yield name, offset, record
            offset += len(line)
