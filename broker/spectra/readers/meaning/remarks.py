"""What a comment or a column's description says in words, such as "wavelengths are in air"."""

import re

_MEDIUM = r"(air|vac(?:uum|uo)?)"
_ABOUT_WAVELENGTHS = re.compile(r"wave|lambda|λ|angstr|å|\bin (air|vac)|^\W*(air|vacuum)\W*$")
_MEDIUM_NAMED = re.compile(rf"\b{_MEDIUM}\b(?![- ]?(?:mass|temp|press|glow))")
_CONVERSION = re.compile(rf"\b{_MEDIUM}(?: wavelengths?)?[- ]*(?:to|into|->|2)[- ]*{_MEDIUM}\b")
_DENIED_MEDIUM = re.compile(rf"\b(?:not|no|rather than|instead of)(?: \w+){{0,2}}? {_MEDIUM}\b")
_DENIAL = re.compile(r"\b(not?|never|without)\b|n't\b")
_AT_REST = r"(rest[-_ ]?frame|at rest|de-?redshifted|redshift[- ]corrected|corrected for redshift)"
_REST_FRAME = re.compile(
    rf"(wavelengths?|spectr(um|a)|data|lambda|shifted|converted|corrected)\b.{{0,40}}{_AT_REST}"
    r"(?![- ]*(days?|phase|epoch|equiv|ew\b|lum|mag|colou?r|[ugrizbv]\b))"
    rf"|\b({_AT_REST}|rest) (vacuum |air )?(wavelengths?|spectr(um|a))\b(?! (of (h|the line|\[)|range|cover))"
    rf"|^\W*(in (the )?)?{_AT_REST}\W*$"
)
_STILL_OBSERVED = re.compile(r"\b(divide|observe[dr]('s)?[- ](frame|wave))")
_UNCALIBRATED = re.compile(
    r"\b(no|not|without)( been)? flux[- ]?(calibrat|ed\b)|flux(es)? (is|are) (not |un)calibrated|\bunfluxed"
    r"|\buncalibrated (flux|spectr|counts)|continuum[- ](normali[sz]ed|divided|removed|subtracted)"
    r"|normali[sz]ed (to|by) (the |its )?continuum"
)
_SET_MEANS_GOOD = re.compile(
    r"\b(1|true)\s*(=|:|-|is|for|if|means|marks)?\s*(good|valid|ok)\b|\b(0|false)\s*(=|:|-|is|for|if|means|marks)?\s*bad"
    r"|\bgood\s*=\s*(1|true)\b|good[- ]pixel mask"
)


def says_air(remark: str) -> bool | None:
    """Whether it puts the wavelengths in air or in vacuum, or None if it does neither."""
    text = remark.lower()
    if conversion := _CONVERSION.search(text):
        return conversion[1 if _DENIAL.search(text) else 2] == "air"
    if not _ABOUT_WAVELENGTHS.search(text):
        return None
    if len(named := set(_MEDIUM_NAMED.findall(_DENIED_MEDIUM.sub("", text)))) == 1:
        return named == {"air"}
    denied = set(_DENIED_MEDIUM.findall(text))
    return denied != {"air"} if len(denied) == 1 else None


def says_rest_frame(remark: str) -> bool:
    text = remark.lower()
    if not (found := _REST_FRAME.search(text)):
        return False
    return not _DENIAL.search(text[: found.end()]) and not _STILL_OBSERVED.search(text[: found.end()])


def says_uncalibrated(remark: str) -> bool:
    return bool(_UNCALIBRATED.search(remark.lower()))


def says_set_means_good(remark: str) -> bool:
    """Whether it gives a mask the unusual sense, as "1 = good" does."""
    return bool(_SET_MEANS_GOOD.search(remark.lower()))


def unit_of(subject: str, remark: str) -> str:
    """The words that follow "flux in" or "wavelength units:", for a `subject` of flux or wavelength."""
    found = re.search(
        rf"\b{subject}(?:e?s| density)?(?: (?:is|are))?(?: given)?(?: in(?: units of)?| units?:?| ?[=:]) (.+)",
        remark,
        re.I,
    )
    return re.split(r"[,;]| and |\.(?: |$)", found[1])[0].strip() if found else ""
