"""The Avro contract for spectra: one schema file for each version, in Avro's single-object encoding.

A released file never changes, because producers send its fingerprint. A new field needs a new file.
No schema uses Avro's arrays or maps, whose claimed lengths could make a small message slow to read.
"""

import json
from importlib.resources import files
from io import BytesIO
from typing import Any, cast

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form

from broker.support.errors import Cause, Rejection

VERSIONS = (1, 2, 3)
MARKER = b"\xc3\x01"


def schema(version: int = VERSIONS[-1]) -> dict[str, Any]:
    return cast(dict[str, Any], json.loads((files(__name__) / f"spectrum-{version}.avsc").read_bytes()))


def header(version: int = VERSIONS[-1]) -> bytes:
    """The ten bytes that begin each message of a version."""
    return MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema(version)), "CRC-64-AVRO"))


_SCHEMAS = {header(version): parse_schema(schema(version)) for version in VERSIONS}
_HEADERS = {version: header(version) for version in VERSIONS}


def write(fields: dict[str, Any], version: int = VERSIONS[-1]) -> bytes:
    buffer = BytesIO()
    buffer.write(_HEADERS[version])
    schemaless_writer(buffer, _SCHEMAS[_HEADERS[version]], fields)
    return buffer.getvalue()


def read(payload: bytes) -> dict[str, Any]:
    """The fields of a message of any version. Those that its version lacks are absent."""
    buffer = BytesIO(payload)
    if (start := buffer.read(len(_HEADERS[1]))) not in _SCHEMAS:
        raise Rejection(Cause.UNKNOWN_SCHEMA, f"Avro fingerprint {start[2:].hex()} is of no known spectrum.avsc")
    try:
        fields = cast(dict[str, Any], schemaless_reader(buffer, _SCHEMAS[start]))
    except (EOFError, IndexError, OverflowError, ValueError):
        raise Rejection(Cause.UNREADABLE, "the Avro record is truncated or damaged") from None
    if buffer.tell() != len(payload):
        raise Rejection(Cause.UNREADABLE, "bytes follow the Avro record")
    return fields
