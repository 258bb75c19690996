"""Standard output for `listen`, which is often appended to a file: every line in it must be whole."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json

LONGEST_LINE_BYTES = 2**23
_RECORD_START = b'{"spectrum_id":'


class Lines:
    """Prints lines. In a file it takes back a write that failed halfway, and mends one that an earlier run left."""

    def __init__(self) -> None:
        self._descriptor = sys.stdout.fileno()
        self._is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self.first: str = ""
        """The line that the file already starts with, if it can be read."""
        if self._size():
            with suppress(OSError):  # Linux lets us read what we may only write through this descriptor.
                self._mend(Path(f"/proc/self/fd/{self._descriptor}"))

    @property
    def is_empty(self) -> bool:
        return not self._size()

    def write(self, text: str) -> None:
        """Unbuffered, because a record counts as delivered once this returns."""
        content, size, written = f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"), self._size(), 0
        try:
            while written < len(content):
                written += os.write(self._descriptor, content[written:])
        except OSError:
            if written and self._size() == size + written:  # Unless another process has appended since.
                self._cut(size)
            raise

    def _mend(self, path: Path) -> None:
        with path.open("rb") as file:
            self.first = file.readline(LONGEST_LINE_BYTES).decode("utf-8-sig", "replace").strip()
            file.seek(max(0, self._size() - LONGEST_LINE_BYTES))
            unfinished = file.read().rpartition(b"\n")[2]
        if _is_torn_record(unfinished):  # It was never finished, so a group gets it again.
            self._cut(self._size() - len(unfinished))
        elif unfinished:
            self.write("")

    def _size(self) -> int:
        return os.fstat(self._descriptor).st_size if self._is_file else 0

    def _cut(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)
        os.lseek(self._descriptor, size, os.SEEK_SET)


def _is_torn_record(line: bytes) -> bool:
    if not (line and _RECORD_START.startswith(line[: len(_RECORD_START)])):
        return False
    try:
        from_json(line)
    except ValueError:
        return True
    return False
