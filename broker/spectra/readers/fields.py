"""The fields of an observation, under the names and in the forms that columns and keywords give them."""

import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import partial
from math import isfinite
from typing import Any, get_args

import numpy as np

from broker.spectra.observation import MAX_IDENTIFIER_CHARACTERS, Observation, Purpose, usable_redshift
from broker.spectra.readers.headers import from_mjd
from broker.spectra.readers.numbers import is_missing, number
from broker.spectra.readers.sheet import cell_text
from broker.spectra.readers.sky import degrees

# Each field's names, in lower case and without punctuation. Where a file has several, the first counts.
FIELD_NAMES = {
    "spectrum_id": "spectrumid specobjid sparclid",
    "object_id": "objectid targetid sdssid maskdefobjname srcname object objname objectname targname targetname "
    "bestobjid objid catalogid target sourcename sourceid designation idlabel name galaxy star source id",
    "redshift": "redshift z zspec specz zhelio zbest zobs",
    "redshift_warning": "redshiftwarning zwarning zwarn zwarningflags",
    "spectral_class": "spectralclass class spectype specclass",
    "survey": "survey datarelease",
    "program": "program programname",
    "exposure_id": "exposureid expid",
    "fiber": "fiber fibre fiberid fibreid",
    "observed_at": "observedat mjd mjdobs mjdmid utmjd mjdobsv dateobs obsdate jd",
    "ra": "plugra targetra srcra objra raobj ratarg ra radeg raj2000 obsra",
    "dec": "plugdec targetdec srcdec objdec decobj dectarg dec decdeg dedeg decj2000 dej2000 obsdec",
    "resolution": "resolvingpower specrp respower rpower resolvin resolution specres resoluti",
    "purpose": "purpose",
    "metadata": "metadata",
}
FIELD_OF = {name: (field, rank) for field, names in FIELD_NAMES.items() for rank, name in enumerate(names.split())}

DOUBTFUL_REDSHIFT = 4  # the warning bit by which SDSS and DESI say that another redshift fits about as well
_ON_THE_SKY = {"ra": (0, 360), "dec": (-90, 90)}
_NO_NAME = re.compile(r"unknown|undefined|unnamed|nan|not_+in_+config", re.IGNORECASE)
# DESI and SDSS-V use the word survey for a part of themselves.
_SURVEY_PARTS = {"bhm": "SDSS", "mwm": "SDSS"} | dict.fromkeys(("main", "special", "sv1", "sv2", "sv3", "cmx"), "DESI")
_MJD_ZERO_AS_JD = 2_400_000.5
_LOWEST_RESOLUTION = 20  # files use the same names for a line's width in Å, which is a smaller number


def field_value(field: str, written: Any, unit: str = "") -> Any:
    """A field's value, or None if it is missing. One that makes no sense raises ValueError."""
    if isinstance(written, np.generic):
        written = (written.astype("datetime64[us]") if isinstance(written, np.datetime64) else written).item()
    if type(written) not in (int, float):
        is_text = isinstance(written, str | bytes | None) or written is np.ma.masked
        if is_text and is_missing(written := cell_text(written)):
            return None
        if isinstance(written, bool) and field == "redshift_warning":
            return DOUBTFUL_REDSHIFT * written
        if not isinstance(written, str | date | dict):
            raise ValueError(f"{written!r:.40} cannot be a {field}")
    elif not isfinite(written):
        return None
    if field not in _ON_THE_SKY:
        return _READERS[field](written)
    angle, (lowest, highest) = degrees(written, unit, hours=field == "ra"), _ON_THE_SKY[field]
    if angle is not None and not lowest <= angle <= highest:
        raise ValueError(f"{angle:g} degrees is not from {lowest} to {highest}")
    return angle


def _identifier(written: Any) -> str | None:
    if isinstance(written, int) or (isinstance(written, float) and written.is_integer()):
        return str(int(written))
    text = str(written)
    text = text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text  # as pandas writes an integer
    if len(text) > MAX_IDENTIFIER_CHARACTERS:
        raise ValueError(f"{text[:40]!r} and more is over the limit of {MAX_IDENTIFIER_CHARACTERS} characters")
    return None if _NO_NAME.fullmatch(text) else text


def _count(written: Any, bits: int) -> int | None:
    """A fibre's number or a warning's bits. A negative one stands for none."""
    if (count := number(written)) is None or count < 0:
        return None
    if not count.is_integer() or count >= 2**bits:
        raise ValueError(f"{written!r} is not a whole number of {bits} bits")
    return written if isinstance(written, int) else int(count)


def _resolution(written: Any) -> float | None:
    written = re.sub(r",(?=\d{3}$)", "", written) if isinstance(written, str) else written  # as in 1,800
    if (power := number(written)) is None or power <= 0:
        return None
    if power < _LOWEST_RESOLUTION:
        raise ValueError(f"a resolution of {power:g} looks like a width: give the wavelength divided by that width")
    return power


def _time(written: Any) -> datetime | None:
    """From an MJD, a Julian date or ISO 8601. A time without a zone is in UTC."""
    text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", str(written))
    try:
        if re.match(r"\d{4}-|\d{8}(T|$)", text):
            time = datetime.fromisoformat(text)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
        days = number(written) or 0
    except ValueError:
        raise ValueError(f"{text[:40]!r} is neither an MJD nor a time such as 2026-03-01T04:30") from None
    return from_mjd(days - _MJD_ZERO_AS_JD if days > _MJD_ZERO_AS_JD else days)


def _purpose(written: Any) -> str:
    if (purpose := str(written).lower()) not in get_args(Purpose):
        raise ValueError(f"{written!r:.40} is not one of {', '.join(get_args(Purpose))}")
    return purpose


def _metadata(written: Any) -> dict[str, Any]:
    return Observation(spectrum_id="-", metadata=json.loads(written) if isinstance(written, str) else written).metadata


_READERS: dict[str, Callable[[Any], Any]] = dict.fromkeys(FIELD_NAMES, _identifier) | {
    "redshift": lambda written: usable_redshift(number(written)),
    "resolution": _resolution,
    "redshift_warning": partial(_count, bits=63),
    "fiber": partial(_count, bits=31),
    "survey": lambda written: _SURVEY_PARTS.get(str(written).lower()) or _identifier(written),
    "observed_at": _time,
    "purpose": _purpose,
    "metadata": _metadata,
}
