"""Errors that are the user's to mend, as opposed to bugs."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class BrokerError(Exception):
    """A failure whose message names the cause. The command line prints it without a traceback."""


class Cause(StrEnum):
    """Why this release cannot score an input. Readers take the reason as text, since a later one may add more."""

    UNREADABLE = "unreadable"
    UNKNOWN_SCHEMA = "unknown_schema"
    INVALID = "invalid"
    TOO_LARGE = "too_large"
    BAD_REDSHIFT = "bad_redshift"
    BAD_WAVELENGTH = "bad_wavelength"
    NO_GOOD_PIXELS = "no_good_pixels"
    LOW_COVERAGE = "low_coverage"
    INTERNAL_ERROR = "internal_error"


class Rejection(BrokerError):
    """One input cannot be used. Its neighbours are unaffected."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


def describe(error: "ValidationError") -> str:
    """One line that names each faulty field, without echoing the input, which may be huge or secret."""
    problems = (
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")) for problem in error.errors()
    )
    return "; ".join(f"{field}: {message}" if field else message for field, message in problems)
