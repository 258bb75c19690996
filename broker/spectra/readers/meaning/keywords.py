"""What a file's keywords and comments declare of its spectra."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from broker.spectra.readers.fields import DOUBTFUL_REDSHIFT, FIELD_OF, field_value
from broker.spectra.readers.meaning import remarks
from broker.spectra.readers.meaning.doppler import dopcor_numbers
from broker.spectra.readers.sheet import Header, Keywords
from broker.spectra.readers.sky import Frame, placed
from broker.spectra.units import flux_power, is_wavelength_unit

SURE_QUALITY = 3  # the Australian surveys grade a redshift from 1 up, and trust it from here
# As keywords these are local to the file, or name a plate or a parent file. They only tell its sources apart.
LABELS = ("echname", "name", "sourceid", "slitid")
_NOT_FIELDS = (*LABELS, "source", "id", "star", "galaxy", "spectrumid", "specobjid", "sparclid")


class Custom(NamedTuple):
    """What a survey's files take for granted. All of these give wavelengths in air."""

    calibrated: bool
    unnamed: tuple[str, ...] = ("flux", "variance", "sky")
    """What an image's rows or extensions hold, where the file does not say."""


CUSTOMS = {
    "GAMA": Custom(calibrated=True, unnamed=("flux", "sigma")),
    **dict.fromkeys(("2dFGRS", "6dFGS", "WiggleZ", "OzDES", "2QZ", "2SLAQ"), Custom(calibrated=False)),
}


class Declared(NamedTuple):
    """None and the empty string stand for what is not said."""

    air: bool | None
    at_rest: bool
    calibrated: bool | None
    usually_calibrated: bool
    """What the survey's custom is, for a flux with no unit."""
    wavelength_unit: str
    flux_unit: str
    mask_marks_good: bool
    dopcor: list[float]


def declared(*headers: Header, many_spectra: bool) -> Declared:
    """How the pixels are to be read. A keyword outranks a remark, and a remark a survey's custom."""
    keywords, said = Keywords(*headers), [remark for header in headers for remark in header.remarks]
    custom = CUSTOMS.get(survey_of(keywords) or "")
    media = (_in_air(keywords), *map(remarks.says_air, reversed(said)), True if custom else None)
    calibrated = _calibrated(keywords)
    wavelength_units = (remarks.unit_of("wavelength", remark).partition(" ")[0] for remark in said)
    flux_units = (remarks.unit_of("flux", remark) for remark in said)
    wavelength_unit = keywords.text("unitswave", "waveunit", "waveunits", "wavelengthunit", "wavelengthunits", "xunit")
    return Declared(
        air=next((air for air in media if air is not None), None),
        at_rest=any(map(remarks.says_rest_frame, said)) if (rest := _at_rest(keywords)) is None else rest,
        calibrated=False if calibrated is None and any(map(remarks.says_uncalibrated, said)) else calibrated,
        usually_calibrated=custom.calibrated if custom else True,
        wavelength_unit=wavelength_unit or next(filter(is_wavelength_unit, wavelength_units), ""),
        flux_unit=keywords.text("unitsflux", "fluxunit", "fluxunits", "yunit", "bunit")
        or next((unit for unit in flux_units if unit and flux_power(unit) is not None), ""),
        # PypeIt's masks are true for good pixels.
        mask_marks_good=any(name in keywords for name in ("pypspec", "pypeline", "dmodcls"))
        or any(map(remarks.says_set_means_good, said)),
        dopcor=dopcor_numbers(keywords, many_spectra=many_spectra),
    )


def _in_air(keywords: Keywords) -> bool | None:
    if (vacuum := keywords.truth("vacuum", "vac", "isvacuum", "vacwave")) is not None:
        return not vacuum
    medium = keywords.text("airorvac", "airvac", "vacair", "medium", "wavemedium", "wavetype", "waveframe").lower()
    if medium.startswith(("air", "vac")):
        return medium.startswith("air")
    axes = (keywords.text(name).upper() for name in keywords if re.fullmatch(r"ctype1?|tctyp\d+|1ctyp\d+", name))
    return any(axis.startswith("AWAV") for axis in axes) or keywords.truth("air", "isair", "airwave")


def _at_rest(keywords: Keywords) -> bool | None:
    if (at_rest := keywords.truth("restframe", "restfram", "rest", "deredshifted")) is not None:
        return at_rest
    frame = keywords.text("frame", "waveframe", "specsys").lower()
    return frame.startswith(("rest", "source")) or None  # SOURCE is the FITS standard's word


def _calibrated(keywords: Keywords) -> bool | None:
    names = ("fluxcalibrated", "fluxcal", "fluxcalib", "fluxed")
    word = keywords.text(*names).lower()
    if keywords.truth("contnorm") or word.startswith(("uncal", "normali", "none")):
        return False
    if word.startswith(("absolute", "relative", "calibrated")):
        return True
    return {"0": True, "-1": False}.get(keywords.text("caflag"), keywords.truth(*names))  # CA-FLAG is IRAF's


def survey_of(keywords: Keywords) -> str | None:
    """The survey that the keywords name, or that is known by keywords that only its files have."""
    signs = keywords.text("survey") or " ".join(keywords.text(name) for name in ("origin", "referenc", "telescop"))
    if found := next((survey for survey in CUSTOMS if re.search(rf"\b{survey}\b", signs, re.IGNORECASE)), None):
        return found
    if keywords.text("survey"):
        return None
    if keywords.text("refcode") == "2018MNRAS.474.4151D":
        return "WiggleZ"
    if "vastra" in keywords:  # the version of SDSS-V's pipeline
        return "SDSS"
    if "abemma" in keywords or "grsdate" in keywords or keywords.text("image") == "SKYCHART":
        return "2dFGRS"
    if all(name in keywords for name in ("obsra", "obsdec", "zhelio", "quality")):
        return "6dFGS"
    return next((survey for survey in ("SDSS", "LAMOST") if survey in signs.upper()), None)


def fields_of(header: Header, survey: str | None, frame: Frame) -> dict[str, Any]:
    """The fields of an observation that the keywords give. A value that makes no sense is passed over."""
    keywords, fields = Keywords(header), {}
    names = (name for name in keywords if name in FIELD_OF and name not in _NOT_FIELDS)
    for name in sorted(names, key=FIELD_OF.__getitem__, reverse=True):
        field, _ = FIELD_OF[name]
        with suppress(ValueError):
            if (value := field_value(field, keywords.get(name))) is not None:
                fields[field] = value
    if survey in CUSTOMS and (quality := keywords.text("nq", "qop", "quality", "q")).isdecimal():
        fields["redshift_warning"] = 0 if int(quality) >= SURE_QUALITY else DOUBTFUL_REDSHIFT
    if survey == "2dFGRS":
        fields = {field: value for field, value in fields.items() if field not in ("ra", "dec")} | _two_df(keywords)
    elif "raj2000" not in keywords:
        fields = placed(fields, frame)
    return fields | ({"survey": survey} if survey else {})


def _two_df(keywords: Keywords) -> dict[str, Any]:
    """2dFGRS gives positions in radians, and only this pair is for J2000."""
    fields: dict[str, Any] = {"object_id": name} if (name := keywords.text("name", "obsname")) else {}
    with suppress(ValueError):
        fields |= {axis: field_value(axis, keywords.get(f"obj{axis}"), "rad") for axis in ("ra", "dec")}
    return {field: value for field, value in fields.items() if value is not None}
