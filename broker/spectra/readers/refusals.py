"""What a faulty file can raise, and the rejection that each error becomes."""

import csv

from pydantic import ValidationError

from broker.support.errors import BrokerError, Cause, Rejection, describe
from broker.support.isolation import is_exhaustion

FILE_ERRORS = (BrokerError, OSError, ValueError, csv.Error)


class PartRejection(Rejection):
    """One spectrum of a file cannot be read. The file's others are unaffected."""


def as_rejection(error: Exception) -> Rejection:
    """A failure of the machine is raised again, since it says nothing of the file."""
    if is_exhaustion(error):
        raise error
    if isinstance(error, Rejection):
        return error.with_traceback(None)
    if isinstance(error, ValidationError):
        return Rejection(Cause.INVALID, describe(error))
    if isinstance(error, FILE_ERRORS):
        return Rejection(Cause.UNREADABLE, getattr(error, "strerror", None) or str(error))
    return Rejection(Cause.UNREADABLE, f"its layout is unexpected ({type(error).__name__}: {error})")
