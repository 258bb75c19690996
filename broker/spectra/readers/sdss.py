"""SDSS spectra: `spec` files from DR8 on, BOSS and SDSS-V included, and the `spSpec` files of DR7 and before."""

from datetime import datetime
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.spectra.noise import to_ivar
from broker.spectra.readers.fits import FitsFile, Hdu, Table
from broker.spectra.readers.headers import SKY_FIBER, fiber_number, from_mjd, logarithmic_grid, position
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Bools

# FULLREJECT, NODATA and COMBINEREJ. The other bits are cautions, and some are set on every pixel of a good spectrum.
BAD_PIXEL = 1 << 18 | 1 << 24 | 1 << 25
_GALAXY_TARGETS = 0b10001111  # the bits of BOSS_TARGET1 for LOWZ and CMASS
_OBJECT_COLUMNS = ("sdss_id", "catalogid", "bestobjid", "objid")
_POSITION_COLUMNS = (("plug_ra", "plug_dec"), ("fiber_ra", "fiber_dec"), ("racat", "deccat"))
SPSPEC_CLASSES = dict(enumerate(("UNKNOWN", "STAR", "GALAXY", "QSO", "QSO", "SKY", "STAR", "GALAXY")))


def bad_pixels(mask: NDArray[Any]) -> Bools:
    return np.asarray(mask.astype(np.int64) & BAD_PIXEL != 0)


def is_spec(file: FitsFile) -> bool:
    if "loglam" not in file.table(1):
        return False
    summary = file.table(2)
    return len(summary) == 1 and "mjd" in summary and ("fiberid" in summary or "catalogid" in summary)


def read_spec(file: FitsFile) -> Spectrum:
    header, pixels, summary = file.primary, file.table(1), file.table(2)
    cell, fit = summary.cell, "_noqso" if _is_galaxy_target(summary) else ""
    # In SDSS-V's first release, the column FIELD is the field of the imaging survey.
    plate = cell("plate") or max(header.integer("PLATEID") or 0, 0) or header.integer("FIELDID") or cell("field")
    exposure, fiber, warning = f"{plate or 0:04}-{cell('mjd')}", cell("fiberid"), cell(f"zwarning{fit}")
    # SDSS-V names a spectrum by its target, whose fibre may change from one exposure to the next.
    target = _identifier(cell("catalogid"))
    name = (target or f"{fiber or cell('target_index') or 0:04}", cell("run2d"), target and _coadd(file))
    return Spectrum(
        spectrum_id="-".join(map(str, filter(None, ("sdss", exposure, *name)))),
        wavelength=np.exp(np.log(10) * pixels["loglam"].astype(float)),
        flux=pixels["flux"],
        ivar=np.where(bad_pixels(pixels["and_mask"]), 0, pixels["ivar"]) if "and_mask" in pixels else pixels["ivar"],
        redshift=cell(f"z{fit}"),
        object_id=next(filter(None, (_identifier(cell(column)) for column in _OBJECT_COLUMNS)), None),
        survey="SDSS",
        program=cell("programname"),
        exposure_id=exposure,
        fiber=fiber_number(fiber),
        observed_at=_time(header, cell("mjd")),
        **_position(summary),
        spectral_class="SKY" if (warning or 0) & SKY_FIBER else cell(f"class{fit}"),
        redshift_warning=warning,
    )


def _is_galaxy_target(summary: Table) -> bool:
    """BOSS fits its galaxy targets again without the quasar templates, which often win on a faint galaxy."""
    if not summary.cell("class_noqso"):
        return False
    target = summary.cell("objtype", "sourcetype")
    return target in ("GALAXY", "LRG", "ELG") or (
        target != "QSO" and bool((summary.cell("boss_target1") or 0) & _GALAXY_TARGETS)
    )


def _coadd(file: FitsFile) -> str:
    """Tells SDSS-V's daily coadd from the epoch's, which has the same field, night and target."""
    made_of = f"{file.table(2).cell('specobjid')} {file.table(2).cell('nexp')} {file.primary.text('NEXP')}"
    return sha256(made_of.encode() + file.table(1)["flux"].tobytes()).hexdigest()[:8]


def _position(summary: Table) -> dict[str, float]:
    """SDSS-V has no plates, and may leave their columns with zeros or placeholders."""
    pairs = ((summary.cell(ra), summary.cell(dec)) for ra, dec in _POSITION_COLUMNS)
    return next((found for pair in pairs if any(pair) and (found := position(*pair))), {})


def is_spspec(file: FitsFile) -> bool:
    header = file.primary
    return len(header.shape) == 2 and header.text("ARRAY3") == "ERROR" and bool(header.text("PLATEID"))


def read_spspec(file: FitsFile) -> Spectrum:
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
    """The identifier, unless it is one of the zeros and negative numbers that stand for no match.

    An OBJID of five integers is not used, because it can differ between two observations of one object.
    """
    text = "" if isinstance(value, list) else str(value or "")
    return text if text.strip("0-") and not text.startswith("-") else None


def _time(header: Hdu, mjd: float | None) -> datetime | None:
    """The time of the exposures where the header has it, as seconds of TAI, or else their night."""
    return from_mjd((header.number("TAI") or header.number("TAI-BEG") or 0) / 86_400) or from_mjd(mjd)
