"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from broker.support.isolation import NO_ROOM


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` only if the block ends well. Errors name `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        partial.touch()
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # An error in writing names no file, and NumPy's has no number either.
        if error.filename == str(partial) or (error.errno in NO_ROOM and not error.filename):
            raise OSError(error.errno, error.strerror, str(path)) from None
        if type(error) is OSError and error.errno is None:
            raise OSError(f"cannot write {path}: {error}") from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()
