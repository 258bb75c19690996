"""Standard error: notes, progress and logs. Standard output is kept for results."""

import json
import logging
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from io import TextIOWrapper
from typing import TypeVar, cast

from broker.support.text import printable

Item = TypeVar("Item")


def note(text: str) -> None:
    """Tell the user one line that is not a result."""
    print(printable(text), file=sys.stderr)


def escape_what_cannot_be_printed() -> None:
    """A Latin-1 terminal has no σ. Standard error already spells out such characters."""
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """The same items, with a progress bar if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import track

    return track(
        items, description, total, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(entry | {"message": super().format(record)})


def start_logging(*, service: bool = False) -> None:
    """Plain lines, like the notes among them. A service's have the time, and are JSON unless on a terminal."""
    handler = logging.StreamHandler()
    if service:
        timed = logging.Formatter("%(asctime)s %(message)s", "%X")
        handler.setFormatter(timed if sys.stderr.isatty() else _JsonFormatter())
    logging.basicConfig(handlers=[handler], format="%(message)s", force=service)
    logging.getLogger("broker").setLevel(logging.INFO)
