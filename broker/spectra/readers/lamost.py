"""LAMOST low-resolution spectra: an image up to DR7, a table of one row since."""

from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from broker.spectra.readers.fits import FitsFile, Hdu
from broker.spectra.readers.headers import from_mjd, logarithmic_grid, position
from broker.spectra.spectrum import Spectrum

FIBERS_PER_SPECTROGRAPH = 250


def is_lamost(file: FitsFile) -> bool:
    """A table that was only derived from a LAMOST spectrum keeps the telescope's name, but not the layout."""
    if file.primary.text("TELESCOP").upper() != "LAMOST":
        return False
    is_derived = "flux" in file.table(1) and "andmask" not in file.table(1)
    return not is_derived or bool(file.named("COADD_B", "COADD_R"))  # the arms of medium resolution


def read_lamost(file: FitsFile) -> Spectrum:
    header, table = file.primary, file.table(1)
    if len(header.shape) == 2:
        # The third row holds the wavelengths in most releases, but the flux without its continuum in the first.
        flux, ivar, _, mask = header.image()[:4]
        wavelength = logarithmic_grid(header)
    elif len(table) == 1 and "andmask" in table:
        wavelength, flux, ivar, mask = (table[name][0] for name in ("wavelength", "flux", "ivar", "andmask"))
    else:
        raise ValueError("a LAMOST file, but not a whole low-resolution spectrum")
    exposure = f"{header.text('LMJD') or header.text('MJD')}-{header.text('PLANID')}"
    spectrograph, fiber = header.integer("SPID") or 1, header.integer("FIBERID") or 0
    release = header.text("DATA_V").removeprefix("LAMOST").replace(" ", "")
    sees_sky = "Sky" in (header.text("FIB_TYPE"), header.text("FIBERTYP"))
    return Spectrum(
        spectrum_id=f"lamost-{exposure}-{spectrograph:02}-{fiber:03}-{release}".rstrip("-"),
        wavelength=wavelength,
        flux=flux,
        ivar=np.where(mask == 0, ivar, 0),  # this mask marks pixels that were bad in every exposure
        redshift=header.number("Z"),
        object_id=header.text("DESIG") or None,
        survey="LAMOST",
        exposure_id=exposure,
        fiber=(spectrograph - 1) * FIBERS_PER_SPECTROGRAPH + fiber,
        observed_at=_time(header),
        **position(header.number("RA"), header.number("DEC")),
        spectral_class="SKY" if sees_sky else header.text("CLASS").upper() or None,
        redshift_warning=_fibre_warning(header),
    )


def _fibre_warning(header: Hdu) -> int | None:
    """The bits that mark a faulty fibre, under the keyword's present name or its former one."""
    bits = (header.integer(keyword) for keyword in ("FIB_MASK", "FIBERMAS"))
    return next((found for found in bits if found is not None and found >= 0), None)


def _time(header: Hdu) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(header.text("DATE-OBS")).replace(tzinfo=UTC)
    return from_mjd(header.number("MJD"))
