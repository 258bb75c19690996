"""Spectra as the bytes of the `spectra` topic: Avro's single-object encoding, or JSON."""

import math
import struct
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, ValidationError, field_validator
from pydantic_core import from_json, to_json

from broker.records import avro
from broker.records.regular_grid import RegularGrid
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Cause, Rejection, describe

MAX_MESSAGE_BYTES = 1_000_000
ARRAYS = ("wavelength", "flux", "ivar")

_FLOAT32 = np.dtype("<f4")


class SpectrumMessage(Spectrum):
    """A spectrum in the observed frame. Pixels may come in any order; those without a positive `ivar` are ignored."""

    model_config = ConfigDict(extra="ignore")

    schema_version: Literal[1, 2, 3] = 1

    @field_validator("wavelength", mode="before", json_schema_input_type=list[float | None] | RegularGrid)
    @classmethod
    def _from_grid(cls, wavelength: object) -> object:
        return RegularGrid.model_validate(wavelength).wavelength() if isinstance(wavelength, dict) else wavelength


def encode(spectrum: Spectrum) -> bytes:
    """The Avro message. Fluxes and inverse variances that float32 can hold come back exactly."""
    fields = spectrum.__dict__ | _arrays(spectrum)
    # The oldest version that holds it, so that a service which has not been upgraded can read it.
    version = fields["schema_version"] = 2 if spectrum.resolution is None else 3
    fields["metadata"] = to_json(spectrum.metadata).decode()
    fields["observed_at"] = spectrum.observed_at and spectrum.observed_at.isoformat()
    if grid := RegularGrid.of(spectrum.wavelength):
        fields["wavelength"] = "novelty_broker.RegularGrid", grid.__dict__
    return avro.write(fields, version)


def _arrays(spectrum: Spectrum) -> dict[str, Any]:
    wavelength, flux, ivar, scale = spectrum.wavelength, spectrum.flux, spectrum.ivar, 1.0
    try:
        with np.errstate(all="raise"):
            arrays = [array.astype(_FLOAT32) for array in (wavelength, flux, ivar)]
    except FloatingPointError:
        with np.errstate(all="ignore"):
            sizes = np.abs(flux[np.isfinite(flux) & (flux != 0) & (ivar > 0)])
            # A power of two changes only the exponents, so that no digit is lost.
            scale = math.ldexp(0.5, math.frexp(np.median(sizes))[1]) if len(sizes) else 1.0
            arrays = [array.astype(_FLOAT32) for array in (wavelength, flux / scale, ivar * scale * scale)]
    return {"flux_scale": scale} | {name: array.tobytes() for name, array in zip(ARRAYS, arrays, strict=True)}


def decode(payload: bytes | None) -> Spectrum:
    """The spectrum in a message, or a Rejection. Time and memory are bounded by the size limit."""
    if not payload:
        raise Rejection(Cause.UNREADABLE, "the message has no value" if payload is None else "the message is empty")
    if len(payload) > MAX_MESSAGE_BYTES:
        raise Rejection(Cause.TOO_LARGE, f"a message of {len(payload):,} bytes is over the limit of 1 MB")
    fields = _avro_fields(payload) if payload.startswith(avro.MARKER) else _json_fields(payload)
    if (version := fields.pop("schema_version", 1)) not in avro.VERSIONS:
        known = f"this release reads versions 1 to {avro.VERSIONS[-1]}"
        raise Rejection(Cause.UNKNOWN_SCHEMA, f"schema version {version!r:.20}: {known}")
    try:
        return SpectrumMessage.model_validate(fields)
    except ValidationError as error:
        too_large = any(each["type"] == "string_too_long" or "over the limit" in each["msg"] for each in error.errors())
        raise Rejection(Cause.TOO_LARGE if too_large else Cause.INVALID, describe(error)) from None


def _json_fields(payload: bytes) -> dict[str, Any]:
    fields = _json_object(payload, "the message")
    for name in ARRAYS:
        if isinstance(values := fields.get(name), list):
            with suppress(struct.error):  # This takes half of NumPy's time. A list with a null is left to NumPy.
                fields[name] = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
    return fields


def _json_object(text: bytes | str, what: str) -> dict[str, Any]:
    try:
        fields = from_json(text)
    except ValueError as error:
        also = " or Avro's single-object encoding" if isinstance(text, bytes) else ""
        raise Rejection(Cause.UNREADABLE, f"{what} is not JSON{also}: {error}") from None
    if not isinstance(fields, dict):
        raise Rejection(Cause.INVALID, f"{what} must be a JSON object")
    return fields


def _avro_fields(payload: bytes) -> dict[str, Any]:
    fields = avro.read(payload)
    for name in (name for name in ARRAYS if isinstance(fields[name], bytes)):
        if len(fields[name]) % _FLOAT32.itemsize:
            raise Rejection(Cause.INVALID, f"{name}: {len(fields[name])} bytes is not a whole number of float32 values")
        fields[name] = np.frombuffer(fields[name], _FLOAT32)
    if (scale := fields.pop("flux_scale")) != 1:
        if not 0 < scale < math.inf:
            raise Rejection(Cause.INVALID, "flux_scale: must be positive and finite")
        with np.errstate(all="ignore"):
            fields["flux"] = fields["flux"].astype(np.float64) * scale
            fields["ivar"] = fields["ivar"].astype(np.float64) / scale / scale
    # Parsed at the depth that it will have in an alert, so that subscribers can parse whatever passes here.
    fields["metadata"] = _json_object(f'{{"metadata":{fields["metadata"]}}}', "metadata")["metadata"]
    return fields
