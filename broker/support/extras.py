"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from broker.support.errors import BrokerError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise BrokerError(
            f'this needs the {extra} extra ({error}). In a clone, run: pip install ".[{extra}]"'
        ) from error
