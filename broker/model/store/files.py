"""A registry's files, in a local folder or a bucket."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike, fspath

import fsspec

from broker.support.errors import BrokerError
from broker.support.extras import needs_extra

ABANDONED_SECONDS = 10.0
"""A lock is held for one read and one write. If it stays unchanged for this long, its holder has died."""


class Folder:
    """A path or an fsspec URL. A missing file raises FileNotFoundError, and any other failure a BrokerError."""

    def __init__(self, url: str | PathLike[str]) -> None:
        self.name = re.sub(r"//[^/]*@", "//", fspath(url))
        """For messages, without any password."""
        with self._plain_errors(), needs_extra("s3"):
            self._files, self._root = fsspec.url_to_fs(fspath(url), use_listings_cache=False)
        self.address = fspath(url) if "://" in fspath(url) else str(self._root)
        """How a worker finds it, whatever its own folder."""

    def entries(self) -> list[str]:
        with self._plain_errors():
            paths = self._files.ls(self._root, detail=False) if self._files.exists(self._root) else []
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def exists(self, name: str) -> bool:
        with self._plain_errors():
            return bool(self._files.exists(f"{self._root}/{name}"))

    def read(self, name: str) -> bytes:
        with self._plain_errors():
            return bytes(self._files.cat_file(f"{self._root}/{name}"))

    def write(self, name: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        draft = f"{name}.{uuid.uuid4().hex}.part"
        with self._plain_errors(f"write {name} in"):
            self._files.makedirs(f"{self._root}/{name}".rpartition("/")[0], exist_ok=True)
            try:
                self._files.pipe_file(f"{self._root}/{draft}", content)
                self._files.mv(f"{self._root}/{draft}", f"{self._root}/{name}")
            except BaseException:
                self.remove(draft)
                raise

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._plain_errors():
            self._files.rm_file(f"{self._root}/{name}")

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Hold a lock file. Disks and S3 both let only one writer create a file that does not exist."""
        holder, since = None, time.monotonic()
        while not self._create(name, uuid.uuid4().bytes):
            with suppress(FileNotFoundError):
                if (found := self.read(name)) != holder:
                    holder, since = found, time.monotonic()
                elif time.monotonic() - since > ABANDONED_SECONDS:
                    self.remove(name)
            time.sleep(0.05)
        try:
            yield
        finally:
            self.remove(name)

    def _create(self, name: str, content: bytes) -> bool:
        with self._plain_errors(f"write {name} in"):
            try:
                with self._files.open(f"{self._root}/{name}", "xb") as file:
                    file.write(content)
            except FileExistsError:
                return False
        return True

    @contextmanager
    def _plain_errors(self, action: str = "use") -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except Exception as error:  # Each storage library has exceptions of its own.
            raise BrokerError(f"cannot {action} the registry {self.name}: {error}") from error
