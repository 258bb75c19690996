import gzip
import re

import astropy.units as u
import fitsio
import numpy as np
import pytest
from astropy.table import MaskedColumn, Table
from numpy.testing import assert_allclose

from broker import BrokerError, read_spectra
from broker.spectra.units import air_to_vacuum
from tests.parts import shared
from tests.rig.files import FLUX, SIGMA, WAVELENGTH, table, write_text

HEADING = "wavelength,flux,error"
ROWS = "".join(f"{w},{f},{s}\n" for w, f, s in zip(WAVELENGTH, FLUX, SIGMA, strict=True))
CLEAN = f"{HEADING}\n{ROWS}"


def read(tmp_path, text, **options):
    (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    [spectrum] = read_spectra(tmp_path / "table.csv", **options)
    return spectrum


def assert_clean(spectrum):
    assert_allclose([spectrum.wavelength, spectrum.flux, spectrum.ivar], [WAVELENGTH, FLUX, SIGMA**-2])


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and spaces": CLEAN.replace(",", " \t ").replace("\t", "", 40),
    "aligned": CLEAN.replace(",", "    ").replace("\n", "\n  "),
    "bars": CLEAN.replace(",", " | "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "upper case": CLEAN.upper(),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzipped": gzip.compress(CLEAN.encode()),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n", 5),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "title": "NGC 3073, observed 2024 01 02\nz,0.1\n\n" + CLEAN,
    "title and no heading": "NGC 3073,,\n" + ROWS,
    "footer": CLEAN + "End of table\n",
    "comments": "# by hand\n" + CLEAN.replace("\n4100.5", "\n# a gap, 1, 2\n4100.5"),
    "remarks after rows": CLEAN.replace("\n4100.5", "  # sky line\n4100.5"),
    "commented heading": "# " + CLEAN.replace(",", " "),
    "no heading": ROWS,
    "prose for a heading": "# wavelength and flux\n" + ROWS.replace(",", " "),
    "units in the heading": "Wavelength (Å)  Flux [1e-17 erg/(s cm2 A)]  Flux_Err\n" + ROWS.replace(",", " "),
    "names of two words": "# Observed Wavelength   Flux Density   Flux Error\n" + ROWS.replace(",", " "),
    "a row of units": f"{HEADING}\nAngstrom,erg/s/cm2/A,erg/s/cm2/A\n{ROWS}",
    "a rule": f"{HEADING}\n---,---,---\n{ROWS}".replace(",", " "),
    "pandas index": "".join(f"{at - 1 if at else ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    "other order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "text column": f"name,{HEADING}\n" + "".join(f"NGC 1,{line}\n" for line in ROWS.splitlines()),
    "thousands commas": CLEAN.replace(",", ";").replace("\n4", "\n4,"),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("\n4", "\n4."),
    "thousands spaces": CLEAN.replace("\n4", "\n4\N{NO-BREAK SPACE}"),
    "fortran": CLEAN.replace("0.125", "1.25D-01"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    assert_clean(read(tmp_path, SAVED[way]))


@pytest.mark.parametrize("missing", ["", "NaN", "NA", "#N/A", "#DIV/0!", "--"])
@pytest.mark.parametrize("row", [0, 200, 399])
def test_a_missing_value_costs_one_pixel(tmp_path, missing, row):
    spectrum = read(tmp_path, CLEAN.replace(f"{WAVELENGTH[row]},{FLUX[row]}", f"{WAVELENGTH[row]},{missing}"))
    assert np.flatnonzero(spectrum.ivar == 0).tolist() == [row]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADING, "two columns of numbers"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("4100.5", "41oo.5"), "line 102: '41oo.5'"),
        (CLEAN.replace("4000.5", "4ooo.5"), "line 2"),
        (CLEAN.replace("\n4100.5", '\n"4100,5"'), "line 102: .* decimal mark"),
        ("wave;flux\n4,000;987\n4,001;1,002\n", "decimal comma or a thousands separator"),
        (CLEAN.replace("4399.5", "about 4399.5"), "line 401"),
        (CLEAN + "4400.5,3", "line 402 has 2 values"),
        (CLEAN.replace(".", ","), "line 1 .* does not name 6 columns"),
        ("x,y,dy\n" + ROWS, "--columns"),
        ("wave,flux,Flux\n" + ROWS, "2 columns could be the flux"),
        ("wave (furlongs),flux,error\n" + ROWS, "'furlongs' is not a unit of wavelength"),
        (ROWS.replace("0.125", "1.5"), "unclear whether column 3 is sigma, variance, ivar"),
        ("wave,flux,mask\n" + ROWS, "mask is set on most pixels"),
        ("wave,flux,z\n" + ROWS.replace("0.125", "0.2", 1), "2 redshifts"),
        ("1.5," * 100_000, "too_large.*a line is over the limit of 50,000"),
        ("# remark\n" * 40_000 + ROWS, "too_large.*above its rows"),
        (ROWS * 126, "too_large.*50,000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(BrokerError, match=message):
        read(tmp_path, text)


def test_an_empty_cell_between_tabs_keeps_its_place(tmp_path):
    spectrum = read(tmp_path, CLEAN.replace("4000.5", "").replace(",", "\t"))
    assert np.isnan(spectrum.wavelength[0])
    assert_allclose(spectrum.flux, FLUX)


@pytest.mark.parametrize("placeholder", ["", "0", "nan"])
def test_a_column_of_errors_with_none_in_it_has_the_noise_estimated(tmp_path, placeholder):
    assert read(tmp_path, CLEAN.replace("0.125", placeholder)).noise_estimated


def test_errors_in_another_unit_are_put_on_the_scale_of_the_flux(tmp_path):
    spectrum = read(tmp_path, "wave,flux [Jy],err [mJy]\n" + ROWS.replace("0.125", "125"))
    assert_allclose(spectrum.flux * spectrum.ivar**0.5, FLUX / SIGMA)


def test_columns_says_what_the_table_does_not(tmp_path):
    assert_clean(read(tmp_path, "x,y,dy\n" + ROWS, columns="Wavelength, flux, sigma"))
    assert read(tmp_path, CLEAN, columns="wavelength,flux,variance").ivar[0] == 8
    assert read(tmp_path, CLEAN, columns="wavelength,flux,-").noise_estimated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "wave,flux"}, "cannot be 'wave'"),
        ({"columns": "flux,sigma"}, "one wavelength"),
        ({"wavelength_unit": "kg"}, "not a unit of wavelength"),
        ({"flux_unit": "kg"}, "not a unit of flux"),
    ],
)
def test_a_mistyped_option_is_refused_before_any_file(tmp_path, options, message):
    with pytest.raises(BrokerError, match=message):
        read_spectra(tmp_path, **options)


@pytest.mark.parametrize(
    ("heading", "stored", "options"),
    [
        ("lambda [nm],flux,sigma", WAVELENGTH / 10, {}),
        ("wave_um,flux,sigma", WAVELENGTH / 1e4, {}),
        ("wave,flux,sigma\nnm,,", WAVELENGTH / 10, {}),
        ("wave,flux,sigma\n[m],,", WAVELENGTH / 1e10, {}),
        ("loglam,flux,sigma", np.log10(WAVELENGTH), {}),
        ("wave (vacuum),flux,sigma", WAVELENGTH, {}),
        ("wave (A),flux,sigma", WAVELENGTH / 10, {"wavelength_unit": "nm"}),
    ],
)
def test_declared_wavelength_units_are_converted(tmp_path, heading, stored, options):
    assert_clean(*read_spectra(write_text(tmp_path / "a.csv", heading, stored, FLUX, SIGMA), **options))


@pytest.mark.parametrize(("name", "options"), [("wave_air", {}), ("wave (Å in air)", {}), ("wave", {"air": True})])
def test_air_is_converted_when_declared(tmp_path, name, options):
    assert_allclose(read(tmp_path, f"{name},flux,err\n{ROWS}", **options).wavelength, air_to_vacuum(WAVELENGTH))


@pytest.mark.parametrize(("name", "options"), [("flux (mJy)", {}), ("f_nu", {}), ("flux", {"flux_unit": "uJy"})])
def test_flux_per_frequency_is_converted_when_declared(tmp_path, name, options):
    ratio = read(tmp_path, f"wave,{name},err\n{ROWS}", **options).flux / FLUX * WAVELENGTH**2
    assert_allclose(ratio, ratio[0])


@pytest.mark.parametrize("name", ["a.ecsv", "a.fits"])
def test_units_masks_and_redshift_of_self_describing_tables(tmp_path, name):
    columns = {"WAVE": WAVELENGTH / 10 * u.nm, "FLUX": MaskedColumn(FLUX, mask=WAVELENGTH < 4001), "VAR": SIGMA**2}
    Table(columns | {"mask": WAVELENGTH > 4399}, meta={"REDSHIFT": 0.25}).write(tmp_path / name)
    [spectrum] = read_spectra(tmp_path / name)
    assert_allclose(spectrum.wavelength, WAVELENGTH)
    assert_allclose(spectrum.ivar, [0, *SIGMA[2:] ** -2, 0])
    assert spectrum.redshift == 0.25


def test_a_fits_table_may_hold_its_arrays_in_one_row_or_a_spectrum_in_each(tmp_path):
    row = np.array([(WAVELENGTH, FLUX, SIGMA)], [(name, "f8", 400) for name in ("WAVE", "FLUX", "ERR")])
    with fitsio.FITS(str(tmp_path / "one.fits"), "rw") as file:
        file.write(table(note=[1]))
        file.write(row)
    assert_clean(*read_spectra(tmp_path / "one.fits"))
    fitsio.write(str(tmp_path / "many.fits"), np.tile(row, 2))
    first, second = read_spectra(tmp_path / "many.fits")
    assert_clean(first)
    assert_clean(second)


@pytest.mark.parametrize(
    ("name", "first_ivar"),
    [("spec-0266-51602-0001.dat", 5.8616977**-2), ("ZTF18abokyfk_20180925_P60_v1.ascii", 1 / 5.116e-31)],
)
def test_the_unnamed_third_column_of_real_tables(name, first_ivar):
    [spectrum] = read_spectra(shared("data/formats/tables") / name)
    assert spectrum.ivar[0] == pytest.approx(first_ivar)
