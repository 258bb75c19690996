"""A score record as one row of a table. The columns follow from the record's fields, so a new field gets one."""

import json
from collections.abc import Iterator
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel

from broker.records.assessment import Assessment

_LEFT_OUT = ("schema_version", "embedding", "grid", "explanation")
# These stand in for the explanation: its summary, and its strongest feature.
_EXPLAINING: dict[str, type] = {
    "summary": str, "feature_first": float, "feature_last": float, "feature_sign": str, "feature_strength": float,
    "feature_line": str,
}  # fmt: skip
# What a reader looks for first. The other columns follow in the record's order.
_LEADING = (
    "source",
    "spectrum_id",
    "verdict",
    "p_value",
    "kind",
    "summary",
    "flags",
    "reason",
    "redshift",
    "ra",
    "dec",
)


def _columns(record: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, type]]:
    """Each field's column and its type. A nested record is flattened, so `match.type` becomes `match_type`."""
    for name, field in record.model_fields.items():
        if prefix + name in _LEFT_OUT:
            continue
        kind: Any = field.annotation
        if get_origin(kind) in (Union, UnionType):
            kind = next(choice for choice in get_args(kind) if choice is not NoneType)
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from _columns(kind, f"{prefix}{name}_")
        else:
            yield prefix + name, {float: float, int: int, bool: int}.get(kind, str)


COLUMNS: dict[str, type] = dict.fromkeys(_LEADING, str) | dict(_columns(Assessment)) | _EXPLAINING


def _cells(record: BaseModel, prefix: str = "") -> dict[str, Any]:
    cells = {}
    for name, value in vars(record).items():
        if value is None or (name := prefix + name) in _LEFT_OUT:
            continue
        if type(value) in (str, float, int):
            cells[name] = value
        elif isinstance(value, BaseModel):
            cells |= _cells(value, f"{name}_")
        else:
            cells[name] = _single_value(value)
    return cells


def _single_value(value: object) -> object:
    match value:
        case bool():
            return int(value)
        case datetime():
            return value.isoformat()
        case list() | tuple():
            return " ".join(map(str, value))
        case dict():
            return json.dumps(value) if value else None
    return value


def score_cells(source: str, assessment: Assessment) -> dict[str, Any]:
    """The values by column. A column that has none is left out."""
    cells = _cells(assessment) | {"source": source}
    if explanation := assessment.explanation:
        cells["summary"] = explanation.summary
        for feature in explanation.features[:1]:
            cells["feature_first"], cells["feature_last"] = feature.rest
            cells |= _cells(feature, "feature_")
    return cells
