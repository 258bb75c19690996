"""The spectrum that readers make, pipelines send and models assess."""

from hashlib import sha256
from math import isfinite
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ConfigDict, PlainSerializer, PlainValidator, field_validator, model_validator

from broker.spectra.noise import ERROR_KINDS, ERROR_POWERS, ErrorKind, estimate_ivar, to_ivar, with_blurred_lines
from broker.spectra.observation import Observation, usable_redshift
from broker.spectra.units import (
    FLUX_SHARE_PER_MAGNITUDE,
    air_to_vacuum,
    flux_factor,
    flux_power,
    from_magnitudes,
    is_calibrated,
    is_magnitude,
    to_angstrom,
)
from broker.support.arrays import Bools, Floats

MAX_PIXELS = 50_000
_SPECUTILS_ERRORS = {"std": "sigma", "var": "variance", "ivar": "ivar"}


def _unit(values: object) -> str:
    return str(getattr(values, "unit", None) or "")


def _numbers(values: ArrayLike) -> NDArray[np.float64]:
    """A native copy without units, with NaN in place of masked values."""
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("must be a list of numbers") from None
    if numbers.ndim != 1:
        raise ValueError(f"must have one dimension, not {numbers.ndim}")
    if len(numbers) > MAX_PIXELS:
        raise ValueError(f"{len(numbers):,} pixels is over the limit of {MAX_PIXELS:,}")
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        numbers[values.mask] = np.nan
    return numbers


def _pixels(values: ArrayLike) -> Floats:
    """A view of immutable float32 bytes, as they come off the wire, needs no copy."""
    if type(values) is np.ndarray and isinstance(values.base, bytes) and values.dtype == np.float32:
        return values if values.ndim == 1 and len(values) <= MAX_PIXELS else _numbers(values)
    return _numbers(values)


def _wavelength(values: ArrayLike) -> Floats:
    return to_angstrom(_numbers(values), unit) if (unit := _unit(values)) else _pixels(values)


def _flux(values: ArrayLike) -> Floats:
    if (unit := _unit(values)) and (flux_power(unit) or is_magnitude(unit)):
        raise ValueError(f"{unit} is not per unit wavelength: Spectrum.from_arrays converts it")
    return _pixels(values)


_FROM_JSON = list[float | None]
_TO_JSON = PlainSerializer(np.ndarray.tolist, return_type=list[float], when_used="json")


class Spectrum(Observation):
    """A spectrum in the observed frame. Pixels may come in any order; those without a positive `ivar` are ignored."""

    model_config = ConfigDict(extra="forbid")

    wavelength: Annotated[Floats, PlainValidator(_wavelength, json_schema_input_type=_FROM_JSON), _TO_JSON]
    """Vacuum wavelength in Å."""
    flux: Annotated[Floats, PlainValidator(_flux, json_schema_input_type=_FROM_JSON), _TO_JSON]
    """Flux density per unit wavelength, on any scale."""
    ivar: Annotated[Floats, PlainValidator(_pixels, json_schema_input_type=_FROM_JSON), _TO_JSON]
    """Inverse variance of the flux."""
    noise_estimated: bool = False
    """Whether `ivar` was estimated from the flux, for want of errors."""
    flux_calibrated: bool = True
    """False for counts or a normalised flux, whose continuum says nothing of the object."""

    @field_validator("spectrum_id", "object_id", "exposure_id", mode="before")
    @classmethod
    def _from_numpy(cls, identifier: object) -> object:
        return int(identifier) if isinstance(identifier, np.integer) else identifier

    _placeholder_is_none = field_validator("redshift")(usable_redshift)

    @model_validator(mode="after")
    def _same_length(self) -> Self:
        if not len(self.wavelength) == len(self.flux) == len(self.ivar):
            lengths = f"{len(self.wavelength)}, {len(self.flux)} and {len(self.ivar)}"
            raise ValueError(f"wavelength, flux and ivar must have one length, not {lengths}")
        return self

    def __eq__(self, other: object) -> bool:
        """Equal in every field and pixel. NaN equals NaN, since it marks a missing value."""
        if not isinstance(other, Spectrum):
            return NotImplemented
        return all(_same(value, getattr(other, name)) for name, value in self)

    @classmethod
    def from_arrays(
        cls,
        wavelength: ArrayLike,
        flux: ArrayLike,
        *,
        sigma: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        ivar: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        wavelength_unit: str | None = None,
        flux_unit: str | None = None,
        air: bool = False,
        name: str = "spectrum",
        **fields: Any,
    ) -> Self:
        """A spectrum from arrays, masked arrays or Quantities, in any units.

        Give one of `sigma`, `variance` and `ivar`, or none to have the noise estimated. `mask` is true for bad pixels.
        `fields` are any others, such as `redshift`. Without a `spectrum_id`, it is `name` and a digest of the pixels.
        """
        given = {
            kind: errors
            for kind, errors in zip(ERROR_KINDS, (sigma, variance, ivar), strict=True)
            if errors is not None
        }
        if len(given) > 1:
            raise ValueError(f"give one of sigma, variance and ivar, not {' and '.join(given)}")
        angstrom = to_angstrom(_column("wavelength", wavelength), str(wavelength_unit or _unit(wavelength) or "Å"))
        unit, count = str(flux_unit or _unit(flux)), len(angstrom)
        scaled = ((kind, _column(kind, _on_scale_of(flux, errors, kind), count)) for kind, errors in given.items())
        bad = None if mask is None else _column("mask", mask, count) != 0
        pixels = converted(angstrom, _column("flux", flux, count), next(scaled, None), bad, unit, air=air)
        pixels["spectrum_id"] = f"{name}-{digest(pixels['wavelength'], pixels['flux'])}"
        return cls(**pixels | {"flux_calibrated": is_calibrated(unit)} | fields).allowing_for_smoothing()

    def allowing_for_smoothing(self) -> Self:
        """Completes an estimate of the noise, once the redshift says where the lines are."""
        if not self.noise_estimated or self.redshift is None:
            return self
        ivar = with_blurred_lines(self.wavelength, self.flux, self.ivar, self.redshift)
        return self.model_copy(update={"ivar": ivar})

    @classmethod
    def from_specutils(cls, spectrum: Any, **fields: Any) -> Self:
        """A spectrum from a `specutils.Spectrum`. `fields` are those of `from_arrays`.

        specutils reports a redshift of 0 when it knows none, so 0 counts as missing. Its mask of an SDSS file is left
        out: that marks every caution, and the bad pixels already have no weight.
        """
        header = spectrum.meta.get("header") or {}
        known: dict[str, Any] = {"mask": spectrum.mask, "redshift": float(spectrum.redshift) or None}
        if str(header.get("TELESCOP")).startswith("SDSS") and spectrum.uncertainty is not None:
            known |= {"mask": None, "survey": "SDSS"}
        if (uncertainty := spectrum.uncertainty) is not None:
            if uncertainty.uncertainty_type not in _SPECUTILS_ERRORS:
                raise ValueError("the uncertainty must be a StdDevUncertainty, VarianceUncertainty or InverseVariance")
            known[_SPECUTILS_ERRORS[uncertainty.uncertainty_type]] = uncertainty.quantity
        return cls.from_arrays(spectrum.spectral_axis, spectrum.flux, **known | fields)


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, np.ndarray):
        return np.array_equal(ours, theirs, equal_nan=True)
    return bool(ours == theirs)


def _column(name: str, values: ArrayLike, length: int | None = None) -> Floats:
    """One of the arrays. Where the length is known, a single number stands for every pixel."""
    try:
        return _numbers(np.full(length, values) if length and np.ndim(values) == 0 else values)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def converted(
    wavelength: Floats, flux: Floats, errors: tuple[ErrorKind, Floats] | None, bad: Bools | None, unit: str, air: bool
) -> dict[str, Any]:
    """A spectrum's fields, from wavelengths in Å and flux in `unit`. The errors may be changed in place."""
    count = len(wavelength)
    for name, array in (("flux", flux), errors or ("", None), ("mask", bad)):
        if array is not None and len(array) != count:
            raise ValueError(f"{name} has {len(array):,} pixels, but wavelength has {count:,}")
    wavelength = air_to_vacuum(wavelength) if air else wavelength
    slope = flux_factor(wavelength, unit)  # how fast the result changes with the given flux, which scales the errors
    if is_magnitude(unit):
        flux = from_magnitudes(flux) * (1 if slope is None else slope)
        slope = FLUX_SHARE_PER_MAGNITUDE * flux
    elif slope is not None:
        flux = flux * slope
    kind, ivar = errors or ("ivar", estimate_ivar(wavelength, flux if bad is None else np.where(bad, np.nan, flux)))
    # Most archives need no mending, and one product shows that far sooner than a test of each pixel.
    if not (kind == "ivar" and count and isfinite(np.vdot(flux, ivar)) and ivar.item(ivar.argmin()) >= 0):
        # An ivar that overflowed in most pixels is kept as it is, so that the spectrum is refused for that cause.
        overflowed = kind == "ivar" and 2 * np.count_nonzero(ivar == np.inf) > count
        ivar = np.where(np.isfinite(flux), ivar if overflowed else to_ivar(ivar, kind), 0)
    if errors and slope is not None:
        ivar = np.where(np.isfinite(flux), ivar / slope**2, 0)
    if bad is not None:
        ivar[bad] = 0
    return {"wavelength": wavelength, "flux": flux, "ivar": ivar, "noise_estimated": not errors}


def digest(wavelength: Floats, flux: Floats) -> str:
    return sha256(wavelength.tobytes() + flux.tobytes()).hexdigest()[:12]


def _on_scale_of(flux: Any, errors: Any, kind: ErrorKind) -> Any:
    """Errors in the unit that goes with the flux, where both are Quantities."""
    if _unit(flux) and _unit(errors) and not is_magnitude(_unit(flux)):
        return errors.astype(float).to(flux.unit ** ERROR_POWERS[kind])
    return errors
