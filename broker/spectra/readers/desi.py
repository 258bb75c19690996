"""DESI coadds: many targets to a file, each in three overlapping arms, with redshifts in a file beside it."""

import logging
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.spectra.readers.fits import FitsFile, Hdu, Table, contents
from broker.spectra.readers.headers import SKY_FIBER, fiber_number, from_mjd, position
from broker.spectra.readers.options import ReadOptions
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats, Ints
from broker.support.text import printable

ARMS = ("B", "R", "Z", "BRZ")
_SAME_WAVELENGTH_DECIMALS = 3
_TARGETS_AT_ONCE = 128
# The single exposures that a coadd was made of, and what the pipeline measured on it.
_COMPANION = re.compile(
    r"(?:spectra|emline|qso_mgii|qso_qn|rrdetails|rrmodel|zmtl|hpixexp)-(.+)\.(?:fits|h5|csv)(?:\.gz)?"
)

log = logging.getLogger(__name__)


def redshift_table(file: FitsFile) -> Table | None:
    """The redshifts of a coadd's targets, if the file is redrock's."""
    hdu = file.named("REDSHIFTS", "ZBEST")
    return table if hdu and "targetid" in (table := hdu.table()) else None


def fibermap(file: FitsFile) -> Table | None:
    """The table of a coadd's targets, if the file is a coadd."""
    hdu = file.named("FIBERMAP")
    return hdu.table() if hdu and redshift_table(file) is None else None


def read_coadd(file: FitsFile, targets: Table, path: Path, rows: slice, options: ReadOptions) -> Iterator[Spectrum]:
    arms = [arm for arm in ARMS if file.named(f"{arm}_WAVELENGTH")]
    if not arms or (len(arms) < 3 and "BRZ" not in arms and not file.named("SCORES")):
        raise ValueError("a DESI file without all its spectra: it is truncated, or not a coadd")
    if not rows.start and not options.catalog and not any(redshift_files(path)):
        log.warning(
            "%s", printable(f"{path} has no redrock file beside it, so its targets have no redshifts or classes.")
        )
    wavelengths = np.concatenate([_image(file, path, f"{arm}_WAVELENGTH", slice(None)) for arm in arms])
    wavelength, place = np.unique(wavelengths.round(_SAME_WAVELENGTH_DECIMALS), return_inverse=True)
    wanted = range(len(targets))[rows]
    described = _describe(file, targets, path, wanted)
    for start in wanted[::_TARGETS_AT_ONCE]:
        block = slice(start, min(start + _TARGETS_AT_ONCE, wanted.stop))
        planes = [[_image(file, path, f"{arm}_{plane}", block) for arm in arms] for plane in ("FLUX", "IVAR", "MASK")]
        for index in range(block.stop - start):
            flux, ivar, mask = (np.concatenate([arm[index] for arm in plane], dtype=float) for plane in planes)
            flux, ivar = _merge(place, flux, np.where(mask == 0, ivar, 0))
            yield Spectrum(wavelength=wavelength, flux=flux, ivar=ivar, **next(described))


def _image(file: FitsFile, path: Path, name: str, rows: slice) -> NDArray[Any]:
    hdu = file.named(name)
    if hdu is None:
        raise ValueError(f"a DESI coadd without {name}: it may be truncated")
    if hdu.is_table:  # an image compressed in tiles
        from astropy.io import fits

        with fits.open(path) as hdus:
            return np.asarray(hdus[name].section[rows])
    return hdu.image(rows)


def _merge(place: Ints, flux: Floats, ivar: Floats) -> tuple[Floats, Floats]:
    """The mean, weighted by inverse variance, of the pixels that share a place."""
    good = np.isfinite(flux) & np.isfinite(ivar) & (ivar > 0)
    weight = np.where(good, ivar, 0)
    total = np.bincount(place, weight).astype(float)
    return np.bincount(place, weight * np.where(good, flux, 0)) / np.where(total > 0, total, 1), total


def _describe(file: FitsFile, targets: Table, path: Path, rows: range) -> Iterator[dict[str, Any]]:
    """Everything but the pixels of each target. One that was seen several times carries its last exposure."""
    header, redshifts = file.primary, _redshifts_beside(path)
    visits = hdu.table() if (hdu := file.named("EXP_FIBERMAP")) else targets
    last_visit = _rows_by_target(visits, np.argsort(visits["mjd"]) if "mjd" in visits else None)
    fitted = _rows_by_target(redshifts) if redshifts else {}
    group = [header.text(keyword) for keyword in ("SURVEY", "PROGRAM", "TILEID", "SPGRP", "SPGRPVAL")]
    reduction = "-".join(filter(None, ("desi", _production(header), *group))) if any(group) else path.stem
    for row in rows:
        target = targets.cell("targetid", row=row)
        seen, visit = (visits, last_visit[target]) if visits is not targets and target in last_visit else (targets, row)
        tile, night = seen.cell("tileid", row=visit), seen.cell("night", row=visit)
        fit = {
            field: redshifts.cell(column, row=fitted[target])
            for field, column in (("redshift", "z"), ("redshift_warning", "zwarn"), ("spectral_class", "spectype"))
            if redshifts and target in fitted
        }
        # A fibre that could not move to a target gets a negative identifier, and sees the sky.
        if target < 0 or targets.cell("objtype", row=row) == "SKY" or (fit.get("redshift_warning") or 0) & SKY_FIBER:
            fit["spectral_class"] = "SKY"
        yield {
            "spectrum_id": "-".join(map(str, filter(None, (reduction, targets.cell("expid", row=row), target)))),
            "object_id": str(target),
            "survey": "DESI",
            "program": header.text("PROGRAM") or header.text("FAPRGRM") or None,
            "exposure_id": f"{tile}-{night}" if tile and night else None,
            "fiber": fiber_number(seen.cell("fiber", row=visit)),
            "observed_at": from_mjd(seen.cell("mjd", row=visit)),
            **position(targets.cell("target_ra", row=row), targets.cell("target_dec", row=row)),
            **fit,
        }


def _rows_by_target(table: Table, order: Ints | None = None) -> dict[int, int]:
    """Each target's last row, in the given order."""
    rows = np.arange(len(table)) if order is None else order
    return dict(zip(table["targetid"][rows].tolist(), rows.tolist(), strict=True))


def _production(header: Hdu) -> str:
    """The name of the reduction, such as iron, which the header lists among the software's versions."""
    for number in count():
        name = header.text(f"DEPNAM{number:02}")
        if name in ("SPECPROD", ""):
            break
    return header.text(f"DEPVER{number:02}")


def coadd_beside(path: Path) -> Path | None:
    """The coadd that this file only accompanies, if it is there."""
    if not (companion := _COMPANION.fullmatch(path.name)):
        return None
    return next(filter(Path.exists, (path.with_name(f"coadd-{companion[1]}.fits{end}") for end in ("", ".gz"))), None)


def redshift_files(path: Path) -> Iterator[Path]:
    """The files beside a coadd that hold its redshifts, by the pipeline's present name and by its former one."""
    for prefix in ("redrock", "zbest"):
        name, renamed = re.subn("coadd|spectra", prefix, path.name.removesuffix(".gz"), count=1)
        if renamed:
            yield from filter(Path.exists, (path.with_name(name), path.with_name(f"{name}.gz")))


def _redshifts_beside(path: Path) -> Table | None:
    if not (beside := next(redshift_files(path), None)):
        return None
    try:
        if (table := redshift_table(FitsFile(contents(beside)))) is None:
            raise ValueError("it has no table of redshifts")
    except ValueError as error:
        raise ValueError(f"its redshifts are in {beside.name}, but {error}") from error
    return table
