"""Times as users give them: an age, or a date."""

import re
from datetime import UTC, datetime, timedelta
from typing import Literal

from broker.support.errors import BrokerError

Start = Literal["beginning", "now"] | datetime

_UNITS = {"S": "seconds", "M": "minutes", "H": "hours", "D": "days"}


def parse_time(moment: str | datetime) -> datetime:
    """An age such as 12h, or an ISO time, which is in UTC unless it has a zone."""
    if isinstance(moment, str):
        text = moment.strip().upper()
        try:
            if age := re.fullmatch(r"([\d.]+) ?([SMHD])", text):
                return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
            moment = datetime.fromisoformat(text)
        except (ValueError, OverflowError):
            raise BrokerError(f"{moment!r} is no time: give one such as 2026-03-01T18:00, or an age like 12h") from None
    # Kafka reads a time before 1970 as a code for the beginning or the end.
    return max(moment if moment.tzinfo else moment.replace(tzinfo=UTC), datetime.fromtimestamp(0, UTC))


def parse_range(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    start, end = (parse_time(moment) if moment else None for moment in (since, until))
    if start and end and start >= end:
        raise BrokerError("--since must be earlier than --until")
    return start, end


def parse_start(start: str | datetime) -> Start:
    return "now" if start == "now" else "beginning" if start == "beginning" else parse_time(start)
