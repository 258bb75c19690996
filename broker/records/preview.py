"""The parts of a record that are drawn."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from broker.records.base import Record


class Feature(Record):
    """A range of wavelengths where the spectrum departs from the model."""

    rest: tuple[float, float]
    """First and last rest-frame wavelength, in Å (vacuum)."""
    observed: tuple[float, float]
    """The same range in the observed frame."""
    sign: Literal["excess", "deficit"]
    strength: float
    """The departure, in units of the scatter among ordinary spectra at that place."""
    line: str | None = None
    """A known line within the range."""


class LeftOut(Record):
    """A stretch of a spectrum that was not judged, on its preview's axis and in its unit."""

    span: tuple[float, float]
    """Its first and last wavelength."""
    reason: str
    """In words, such as "a bright sky line"."""
    wavelength: list[float]
    """Empty if the sender gave no good pixels there."""
    flux: list[float | None]


class Preview(Record):
    """Enough of a spectrum to judge it by eye, in units of its median flux. Lines keep their full height."""

    wavelength: list[float]
    """Rest-frame Å, ascending, unevenly spaced."""
    flux: list[float | None]
    """Null where pixels are missing or masked."""
    model: list[float]
    """An ordinary object. It is empty where no model applies."""
    noise: list[float | None]
    """Standard deviation of each flux value."""
    component: list[float] | None = None
    """The light of what the spectrum looks like. It is added to `model`."""
    lines: list[tuple[str, float]] = Field(default_factory=list)
    """That component's lines, each with its place on this axis."""
    redshift: float | None = None
    """The one that was taken out, exactly: `wavelength` times (1 + this) is as observed. Null before release 0.3."""
    frame: Literal["rest", "observed"] = "rest"
    """It is observed where no redshift is known. Then none was taken out."""
    spectral_class: str | None = None
    """The class whose lines lie at rest on this axis. For a transient it is its host's. Null before release 0.3."""
    left_out: list[LeftOut] = Field(default_factory=list)

    @property
    def has_flux(self) -> bool:
        return any(flux is not None for flux in self.flux)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield "points", len(self.wavelength)
