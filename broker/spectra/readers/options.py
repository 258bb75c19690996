"""What a user can tell the readers that a file does not."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `read_spectra`, and of every command that reads files."""

    redshift: float | None = None
    """For spectra that have none."""
    catalog: Path | None = None
    """A table of redshifts by identifier or file name. It overrides the files' own."""
    wavelength_unit: str | None = None
    flux_unit: str | None = None
    air: bool = False
    columns: str | None = None
    """What each column of a table holds, such as `wavelength,flux,variance`."""
