"""The fields of an observation, under the names and in the forms that columns and keywords give them."""

import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from math import isfinite
from typing import Any, get_args

import numpy as np

from broker.spectra.observation import MAX_IDENTIFIER_CHARACTERS, Purpose, usable_redshift
from broker.spectra.readers.headers import from_mjd
from broker.spectra.readers.numbers import is_missing, parse

# Each field's names, in lower case and without punctuation. Where a file has several, the first counts.
FIELD_NAMES = {
    "spectrum_id": "spectrumid specobjid sparclid",
    "object_id": "objectid targetid sdssid maskdefobjname srcname object objname objectname targname targetname "
    "bestobjid objid catalogid target sourcename sourceid designation idlabel name galaxy star source id",
    "redshift": "redshift z zspec specz zhelio zbest zobs",
    "redshift_warning": "redshiftwarning zwarning zwarn",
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

_PLACEHOLDERS = (-9999, -999, -99.99, -99)
_NO_NAME = re.compile(r"unknown|undefined|unnamed|nan|not_+in_+config", re.IGNORECASE)
# DESI and SDSS-V use the word survey for a part of themselves.
_SURVEY_PARTS = dict.fromkeys(("main", "sv1", "sv2", "sv3", "cmx"), "DESI") | dict.fromkeys(("bhm", "mwm"), "SDSS")
_SEXAGESIMAL = re.compile(
    r"([-+−]?)(\d+)([:hd°\s])\s*(\d+(?:\.\d*)?)(?:[:m'\u2032\s]\s*(\d+(?:\.\d*)?))?[ms\"\u2033']?"
)
_MJD_ZERO_AS_JD = 2_400_000.5
_LOWEST_RESOLUTION = 20  # files use the same names for a line's width in Å, which is a smaller number


def bare(name: str) -> str:
    """A name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def field_value(field: str, written: Any) -> Any:
    """A field's value, or None if it is missing. One that makes no sense raises ValueError."""
    if isinstance(written, np.datetime64):
        written = written.astype("datetime64[us]")
    if isinstance(written, np.generic):
        written = written.item()
    if isinstance(written, bytes):
        written = written.partition(b"\0")[0].decode("latin-1")
    if isinstance(written, str) and is_missing(written := written.strip()):
        return None
    if written is None or written is np.ma.masked or (isinstance(written, float) and not isfinite(written)):
        return None
    if not isinstance(written, str | int | float | date | dict) or isinstance(written, bool):
        raise ValueError(f"{written!r:.40} cannot be a {field}")
    return _READERS[field](written)


def degrees(written: str | float, *, hours: bool = False) -> float | None:
    """An angle in degrees. With `hours`, one such as 12:30:00 is in hours, unless it has a degree sign."""
    if not (parts := isinstance(written, str) and _SEXAGESIMAL.fullmatch(written.strip())):
        return _number(written)
    sign, whole, mark, minutes, seconds = parts.groups()
    angle = int(whole) + float(minutes) / 60 + float(seconds or 0) / 3600
    return angle * (15 if hours and mark not in "d°" else 1) * (1 if sign in "+" else -1)


def _number(written: Any) -> float | None:
    if isinstance(written, str):
        written = parse(written, "." if "." in written else ",")
    if not isinstance(written, int | float):
        raise ValueError(f"{written!r:.40} is not a number")
    return float(written) if isfinite(written) and written not in _PLACEHOLDERS else None


def _identifier(written: Any) -> str | None:
    text = str(int(written) if isinstance(written, float) and written.is_integer() else written)
    text = text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text  # as pandas writes an integer
    if len(text) > MAX_IDENTIFIER_CHARACTERS:
        raise ValueError(f"{text[:40]!r} and more is over the limit of {MAX_IDENTIFIER_CHARACTERS} characters")
    return None if _NO_NAME.fullmatch(text) else text


def _survey(written: Any) -> str | None:
    return _SURVEY_PARTS.get(str(written).lower()) or _identifier(written)


def _count(written: Any) -> int | None:
    """A fibre's number or a warning's bits. A negative one stands for none."""
    if (number := _number(written)) is None or number < 0:
        return None
    if not number.is_integer():
        raise ValueError(f"{written!r} is not a whole number")
    return written if isinstance(written, int) else int(number)


def _resolution(written: Any) -> float | None:
    if (power := _number(written)) is None or power <= 0:
        return None
    if power < _LOWEST_RESOLUTION:
        raise ValueError(f"a resolution of {power:g} looks like a width: give the wavelength divided by that width")
    return power


def _within(angle: float | None, lowest: int, highest: int) -> float | None:
    if angle is not None and not lowest <= angle <= highest:
        raise ValueError(f"{angle:g} degrees is not from {lowest} to {highest}")
    return angle


def _time(written: Any) -> datetime | None:
    """From an MJD, a Julian date or ISO 8601. A time without a zone is in UTC."""
    text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", str(written))
    try:
        if re.match(r"\d{4}-|\d{8}(T|$)", text):
            time = datetime.fromisoformat(text)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
        days = _number(written) or 0
    except ValueError:
        raise ValueError(f"{text[:40]!r} is neither an MJD nor a time such as 2026-03-01T04:30") from None
    return from_mjd(days - _MJD_ZERO_AS_JD if days > _MJD_ZERO_AS_JD else days)


def _purpose(written: Any) -> str:
    if (purpose := str(written).lower()) not in get_args(Purpose):
        raise ValueError(f"{written!r:.40} is not one of {', '.join(get_args(Purpose))}")
    return purpose


def _metadata(written: Any) -> dict[str, Any]:
    if not isinstance(metadata := json.loads(written) if isinstance(written, str) else written, dict):
        raise ValueError(f"{written!r:.40} is not a JSON object")
    return metadata


_READERS: dict[str, Callable[[Any], Any]] = dict.fromkeys(FIELD_NAMES, _identifier) | {
    "redshift": lambda written: usable_redshift(_number(written)),
    "resolution": _resolution,
    "redshift_warning": _count,
    "fiber": _count,
    "survey": _survey,
    "observed_at": _time,
    "ra": lambda written: _within(degrees(written, hours=True), 0, 360),
    "dec": lambda written: _within(degrees(written), -90, 90),
    "purpose": _purpose,
    "metadata": _metadata,
}
