"""What a user can tell the readers that a file does not."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from broker.spectra.readers.fields import field_value
from broker.spectra.readers.meaning.headings import parse_roles
from broker.spectra.units import flux_power, to_angstrom
from broker.support.errors import BrokerError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `read_spectra`, and of every command that reads files. The last four leave survey files alone."""

    redshift: float | None = None
    """For spectra that have none."""
    survey: str | None = None
    """For spectra that name none."""
    spectral_class: str | None = None
    """For spectra that have none."""
    resolution: float | None = None
    """The resolving power of spectra that declare none."""
    catalog: Path | None = None
    """A table of redshifts and other fields, by identifier or file name. It overrides the files' own."""
    wavelength_unit: str | None = None
    flux_unit: str | None = None
    air: bool = False
    columns: str | None = None
    """What each column holds, such as `wavelength,flux,variance`."""

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The fields that the options give."""
        given = {name: field_value(name, getattr(self, name)) for name in ("redshift", "resolution", "spectral_class")}
        given["survey"] = field_value("survey", self.survey) and str(self.survey)  # as typed, even if it is "main"
        return {name: value for name, value in given.items() if value is not None}

    def __post_init__(self) -> None:
        """Refuse a mistyped option once, instead of every file for it."""
        try:
            if "resolution" not in self.fields and self.resolution is not None:
                raise ValueError(f"the resolution must be a positive number, not {self.resolution}")
            if self.wavelength_unit:
                to_angstrom(np.ones(1), self.wavelength_unit)
            if self.flux_unit and flux_power(self.flux_unit) is None:
                raise ValueError(
                    f"{self.flux_unit!r} is not a unit of flux, such as erg/s/cm2/Angstrom, mJy, ABmag or counts"
                )
            if self.columns:
                parse_roles(self.columns)
        except ValueError as error:
            raise BrokerError(str(error)) from None
