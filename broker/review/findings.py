"""Alerts and score records, where either may come."""

from codecs import BOM_UTF8

from pydantic import BaseModel

from broker.records.alert import Alert, alert_id
from broker.records.assessment import Assessment
from broker.records.filters import Finding


class _Keys(BaseModel):
    alert_id: str | None = None


def parse(message: bytes) -> Finding:
    """The record in a JSON message, or a ValidationError."""
    # A sender's metadata may have this key too, so finding it in the bytes is not enough.
    is_alert = b'"alert_id"' in message and _Keys.model_validate_json(message).alert_id is not None
    return Alert.model_validate_json(message) if is_alert else Assessment.model_validate_json(message)


def bare_line(line: bytes) -> bytes:
    """A line of a file, without the spaces and byte order mark that editors add."""
    return line.removeprefix(BOM_UTF8).strip()


def finding_id(record: Finding) -> str:
    """An alert's identifier, or the one that a score record's alert has or would have had."""
    return record.alert_id if isinstance(record, Alert) else alert_id(record.spectrum_id, record.model_version)


def story(record: Finding) -> str:
    """What the record says, in one line."""
    if isinstance(record, Alert):
        return record.summary
    if rejection := record.rejection:
        return f"{rejection.cause.replace('_', ' ').capitalize()}: {rejection.detail}".removesuffix(": ")
    words = record.explanation.summary if record.explanation else record.reason or "Nothing stands out"
    return words[:1].upper() + words[1:]
