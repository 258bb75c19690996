"""SDSS and BOSS spectra."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import fitsio
import numpy as np

from broker.spectra.spectrum import Spectrum

# FULLREJECT, NODATA and COMBINEREJ. The other bits are cautions, and some are set on every pixel of a good spectrum.
BAD_PIXEL = 1 << 18 | 1 << 24 | 1 << 25
SKY_FIBER = 1  # a bit of ZWARNING


def read_spec(path: Path) -> Spectrum:
    with fitsio.FITS(str(path)) as hdus:
        pixels, table = hdus[1].read(lower=True), hdus[2].read(lower=True)
    row = {name: table[name][0] for name in table.dtype.names}
    text = {name: str(row.get(name, "")).strip() for name in ("run2d", "bestobjid", "objid", "programname", "class")}
    exposure = f"{row['plate']:04}-{row['mjd']}"
    return Spectrum(
        spectrum_id=f"sdss-{exposure}-{row['fiberid']:04}-{text['run2d']}".rstrip("-"),
        wavelength=10 ** pixels["loglam"].astype(float),
        flux=pixels["flux"],
        ivar=np.where(pixels["and_mask"] & BAD_PIXEL, 0, pixels["ivar"]),
        redshift=float(row["z"]),
        object_id=(text["bestobjid"] or text["objid"]).lstrip("0") or None,
        survey="SDSS",
        program=text["programname"] or None,
        exposure_id=exposure,
        fiber=int(row["fiberid"]),
        observed_at=datetime(1858, 11, 17, tzinfo=UTC) + timedelta(days=int(row["mjd"])),
        ra=float(row["plug_ra"]),
        dec=float(row["plug_dec"]),
        spectral_class="SKY" if row["zwarning"] & SKY_FIBER else text["class"] or None,
        redshift_warning=int(row["zwarning"]),
    )
