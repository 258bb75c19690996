"""The Avro schema of a spectrum, derived from the pydantic model."""

from typing import Any

from broker.spectra.spectrum import Spectrum

ARRAYS = ("wavelength", "flux", "ivar")

_TYPES = {"string": "string", "number": "double", "integer": "long", "boolean": "boolean", "null": "null"}


def spectrum_schema() -> dict[str, Any]:
    """A flat record without Avro's arrays and maps, whose claimed lengths could make a small message slow."""
    properties = Spectrum.model_json_schema()["properties"]
    fields = [_field(name, field) for name, field in properties.items() if name not in ARRAYS]
    scale = "The true flux is flux × flux_scale, and the true ivar is ivar / flux_scale². Use a power of two."
    return {
        "type": "record",
        "name": "novelty_broker.Spectrum",
        "doc": "A spectrum in the observed frame.",
        "fields": [
            {"name": "schema_version", "type": "int", "default": 1},
            *fields,
            {"name": "flux_scale", "type": "double", "default": 1.0, "doc": scale},
            *(
                {"name": name, "type": "bytes", "doc": f"{properties[name]['description']} Little-endian float32."}
                for name in ARRAYS
            ),
        ],
    }


def _field(name: str, source: dict[str, Any]) -> dict[str, Any]:
    doc = source.get("description", "")
    field = {"name": name, "type": _type(name, source)} | {key: source[key] for key in ["default"] if key in source}
    if source.get("type") == "object":
        field["default"], doc = "{}", f"{doc} A JSON object, as text."
    if name == "observed_at":  # Avro's libraries disagree on the fingerprint of a schema that has a timestamp type.
        doc = f"{doc} ISO 8601 with a zone, such as 2026-03-01T04:30:00Z.".strip()
    return field | ({"doc": doc} if doc else {})


def _type(name: str, source: dict[str, Any]) -> Any:
    if "anyOf" in source:  # Null goes first, because an Avro default must be of a union's first type.
        return [_type(name, choice) for choice in reversed(source["anyOf"])]
    if "enum" in source:
        return {"type": "enum", "name": name.title(), "symbols": source["enum"]}
    return "string" if source["type"] == "object" else _TYPES[source["type"]]
