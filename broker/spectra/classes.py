"""One spelling for each class of object, whatever a pipeline or a target list calls it."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

GALAXY, QSO, STAR = CLASSES = ("GALAXY", "QSO", "STAR")

# Matched against each word of a declared class, in this order, so BGS_BRIGHT and "dwarf galaxy" are galaxies.
_SPELLINGS = {
    GALAXY: r"GAL(AXY|AXIES)?|LRGS?|ELGS?|BGS|CMASS|LOWZ|STARBURST|STARFORM\w+|LINER",
    QSO: r"QSOS?|QUASARS?|AGNS?|SEYFERT|BLAZAR|BLLAC",
    STAR: r"STARS?|STELLAR|MWS|STD|WD|DWARF",
}
TRANSIENT = re.compile(r"(SLSN|SNE?|SUPERNOVAE?|TDE|TRANSIENT)(?![A-HJ-Z])")  # SN Ia, SNIIn and SLSN-I too
_UNDECLARED = ("", "UNKNOWN", "UNK", "NONE", "NULL", "NAN", "N/A", "-", "--", "?")


@lru_cache
def class_name(declared: str | None) -> str | None:
    """GALAXY, QSO or STAR if that is what is meant, None if nothing is, and otherwise the text in upper case."""
    text = (declared or "").strip().upper()
    if text in _UNDECLARED:
        return None
    words = re.findall(r"[A-Z]+", re.sub(r"\b(STAR|BL)\W?(?=FORM|BURST|LAC)", r"\1", text.replace("_", " ")))
    for name, spellings in _SPELLINGS.items():
        if any(re.fullmatch(spellings, word) for word in words):
            return name
    return text


def noun(spectral_class: str, *, plural: bool = False) -> str:
    """What a sentence calls an object of the class."""
    nouns = {GALAXY: ("galaxy", "galaxies"), QSO: ("quasar", "quasars"), STAR: ("star", "stars")}
    return nouns.get(spectral_class, ("object", "objects"))[plural]


def population_name(survey: str, spectral_class: str) -> str:
    """Such as sdss-quasar. It is safe in a metric's label and a file's name, whatever the survey is called."""
    words = f"{survey[:32]} {noun(spectral_class) if spectral_class in CLASSES else spectral_class[:24]}"
    return "-".join(re.findall(r"[a-z0-9]+", words.lower())) or "object"


ClassName = Annotated[str, AfterValidator(lambda declared: class_name(declared) or GALAXY)]
"""A class in a recipe, which may be spelt in any way."""
