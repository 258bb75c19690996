"""Times, positions and wavelength scales as survey files give them. A placeholder reads as missing."""

from datetime import UTC, datetime, timedelta

import numpy as np

from broker.spectra.readers.fits import Hdu
from broker.support.arrays import Floats

SKY_FIBER = 1  # a bit of SDSS's ZWARNING and of DESI's ZWARN
_MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)
_LATEST_MJD = 100_000


def from_mjd(mjd: float | None) -> datetime | None:
    """The time, to the second."""
    return _MJD_ZERO + timedelta(seconds=round(mjd * 86_400)) if mjd and 0 < mjd < _LATEST_MJD else None


def position(ra: float | None, dec: float | None) -> dict[str, float]:
    if ra is not None and dec is not None and 0 <= ra <= 360 and abs(dec) <= 90:
        return {"ra": ra, "dec": dec}
    return {}


def fiber_number(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None


def logarithmic_grid(header: Hdu) -> Floats:
    """The wavelengths of an SDSS or LAMOST image."""
    first, step = header.number("COEFF0"), header.number("COEFF1")
    if first is None or step is None:
        raise ValueError("the header lacks COEFF0 or COEFF1, which give the wavelengths")
    return np.asarray(10 ** (first + step * np.arange(header.shape[-1])))
