"""SDSS spectra: `spec` files from DR8 on, BOSS and SDSS-V included, and the `spSpec` files of DR7 and before."""

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.spectra.noise import to_ivar
from broker.spectra.readers.fits import Fits, Hdu
from broker.spectra.readers.headers import fiber_number, from_mjd, logarithmic_grid, position
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Bools

# FULLREJECT, NODATA and COMBINEREJ. The other bits are cautions, and some are set on every pixel of a good spectrum.
BAD_PIXEL = 1 << 18 | 1 << 24 | 1 << 25
SKY_FIBER = 1  # a bit of ZWARNING
SPSPEC_CLASSES = dict(enumerate(("UNKNOWN", "STAR", "GALAXY", "QSO", "QSO", "SKY", "STAR", "GALAXY")))


def bad_pixels(mask: NDArray[Any]) -> Bools:
    return np.asarray(mask.astype(np.int64) & BAD_PIXEL != 0)


def is_spec(file: Fits) -> bool:
    if "loglam" not in file.table(1):
        return False
    summary = file.table(2)
    return len(summary) == 1 and "mjd" in summary and ("fiberid" in summary or "catalogid" in summary)


def read_spec(file: Fits) -> Spectrum:
    pixels, cell = file.table(1), file.table(2).cell
    exposure = f"{cell('plate', 'field') or 0:04}-{cell('mjd')}"
    fiber = cell("fiberid")
    # SDSS-V names a spectrum by its target, whose fibre may change from one exposure to the next.
    target = cell("catalogid") or f"{fiber:04}"
    warning = cell("zwarning")
    return Spectrum(
        spectrum_id="-".join(filter(None, ("sdss", exposure, str(target), str(cell("run2d") or "")))),
        wavelength=np.exp(np.log(10) * pixels["loglam"].astype(float)),
        flux=pixels["flux"],
        ivar=np.where(bad_pixels(pixels["and_mask"]), 0, pixels["ivar"]) if "and_mask" in pixels else pixels["ivar"],
        redshift=cell("z"),
        object_id=_identifier(cell("bestobjid", "objid", "sdss_id", "catalogid")),
        survey="SDSS",
        program=cell("programname"),
        exposure_id=exposure,
        fiber=fiber_number(fiber),
        observed_at=_time(file.primary, cell("mjd")),
        **position(cell("plug_ra", "fiber_ra", "racat"), cell("plug_dec", "fiber_dec", "deccat")),
        spectral_class="SKY" if (warning or 0) & SKY_FIBER else cell("class"),
        redshift_warning=warning,
    )


def is_spspec(file: Fits) -> bool:
    header = file.primary
    return len(header.shape) == 2 and header.text("ARRAY3") == "ERROR" and bool(header.text("PLATEID"))


def read_spspec(file: Fits) -> Spectrum:
    header = file.primary
    flux, _, sigma, mask = header.image()[:4]
    exposure = f"{header.text('PLATEID'):0>4}-{header.text('MJD')}"
    return Spectrum(
        spectrum_id=f"sdss-{exposure}-{header.text('FIBERID'):0>4}-spSpec",
        wavelength=logarithmic_grid(header),
        flux=flux,
        ivar=np.where(bad_pixels(mask), 0, to_ivar(sigma.astype(float), "sigma")),
        redshift=header.number("Z"),
        object_id=_identifier("-".join(header.text("OBJID").split())),  # run, rerun, camera column, field and object
        survey="SDSS",
        exposure_id=exposure,
        fiber=header.integer("FIBERID"),
        observed_at=_time(header, header.number("MJD")),
        **position(header.number("RAOBJ"), header.number("DECOBJ")),
        spectral_class=SPSPEC_CLASSES.get(header.integer("SPEC_CLN") or 0),
        redshift_warning=header.integer("Z_WARNIN"),
    )


def _identifier(value: object) -> str | None:
    """The identifier, unless it is one of the zeros and negative numbers that stand for no match."""
    text = str(value or "")
    return text if text.strip("0-") and not text.startswith("-") else None


def _time(header: Hdu, mjd: float | None) -> datetime | None:
    """The time of the exposures where the header has it, as seconds of TAI, or else their night."""
    return from_mjd((header.number("TAI") or header.number("TAI-BEG") or 0) / 86_400) or from_mjd(mjd)
