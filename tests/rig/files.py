"""Spectra written to files as surveys and people write them, by a library that the readers do not share."""

import fitsio
import numpy as np

DESI_ARMS = {"B": (3600, 2751), "R": (5760, 2326), "Z": (7520, 2881)}


def table(**columns):
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    return np.rec.fromarrays(list(arrays.values()), [(name, a.dtype, a.shape[1:]) for name, a in arrays.items()])


def write_spec(path, spectrum, *, mask=0, **summary):
    """An SDSS spec file, gzipped if the name says so. A column of the summary that is None is left out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = table(
        flux=spectrum.flux.astype("f4"),
        loglam=np.log10(spectrum.wavelength).astype("f4"),
        ivar=spectrum.ivar.astype("f4"),
        and_mask=np.full(len(spectrum.flux), mask, "i4"),
    )
    row = {"PLATE": 266, "MJD": 51602, "FIBERID": spectrum.fiber, "CLASS": "GALAXY", "Z": spectrum.redshift}
    row |= {"ZWARNING": 0, "PLUG_RA": spectrum.ra, "PLUG_DEC": spectrum.dec} | summary
    with fitsio.FITS(str(path), "rw", clobber=True) as file:
        file.write(pixels, extname="COADD")
        file.write(table(**{name: [value] for name, value in row.items() if value is not None}), extname="SPECOBJ")
    return path


def write_specs(folder, spectra):
    return [write_spec(folder / f"spec-{at:04}.fits", spectrum) for at, spectrum in enumerate(spectra)]


def write_text(path, heading, *columns, separator=","):
    np.savetxt(path, np.column_stack(columns), "%.17g", separator, header=heading, comments="", encoding="utf-8")
    return path


def write_coadd(path, targets, *, compress=None):
    """A DESI coadd. Target n has flux n + 1, n + 2 and n + 3 in its arms, ivar 1, 2 and 3, and a masked pixel."""
    count = len(targets)
    with fitsio.FITS(str(path), "rw", clobber=True) as file:
        file.write(None, header={"SURVEY": "main", "PROGRAM": "dark", "SPGRP": "healpix", "SPGRPVAL": 7})
        file.write(table(TARGETID=targets, OBJTYPE=["TGT"] * count), extname="FIBERMAP")
        for weight, (arm, (first, pixels)) in enumerate(DESI_ARMS.items(), 1):
            ones = np.ones((count, pixels), "f4")
            mask = np.zeros((count, pixels), "u4")
            mask[:, 1000] = 2
            file.write(first + 0.8 * np.arange(pixels), extname=f"{arm}_WAVELENGTH")
            file.write(ones * (weight + np.arange(count, dtype="f4")[:, None]), extname=f"{arm}_FLUX")
            file.write(ones * weight, extname=f"{arm}_IVAR")
            file.write(mask, extname=f"{arm}_MASK", compress=compress)
    return path


WAVELENGTH = 4000.5 + np.arange(400)
SIGMA = np.full(400, 0.125)
FLUX = np.round(3 + SIGMA * np.random.default_rng(0).standard_normal(400), 4)


def assert_plain(spectrum, wavelength=WAVELENGTH, flux=FLUX):
    """It is the spectrum above, on any scale, with its own errors."""
    scale = spectrum.flux[0] / flux[0]
    found = [spectrum.wavelength, spectrum.flux / scale, spectrum.ivar * scale**2]
    np.testing.assert_allclose(found, [wavelength, flux, SIGMA**-2], rtol=2e-5)
