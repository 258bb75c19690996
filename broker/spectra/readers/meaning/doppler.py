"""The redshift that IRAF's dopcor took out of a spectrum.

Each run leaves a card: a number, perhaps a power for the flux, and the apertures, as in `0.05 3. all`. The number is
a redshift or a velocity in km/s, and the card does not say which (noao/onedspec/t_dopcor.x).
"""

import re
from math import isclose, sqrt

from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.observation import REDSHIFTS
from broker.spectra.readers.sheet import Keywords

EARTHS_MOTION = 0.0002  # a smaller shift only brought the spectrum to the Sun's frame
# A larger number is a velocity if, as a redshift, it would put the middle of the spectrum in the infrared.
_SURE_REDSHIFT, _INFRARED = 0.3, 10_000


def dopcor_numbers(keywords: Keywords, *, many_spectra: bool) -> list[float]:
    """The number of each run, except one that only corrected for the Earth's motion."""
    cards = [keywords.text(name).split() for name in sorted(keywords) if re.fullmatch(r"dopcor\d*", name)]
    cards = [card for card in cards if card and re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", card[0], re.IGNORECASE)]
    if len({card[-1] for card in cards if card[1:]} - {"all"}) > (0 if many_spectra else 1):
        raise ValueError("dopcor shifted its apertures one by one: give the spectra as they were before that")
    sun = keywords.text("vhelio")
    solar = abs(float(sun)) if re.fullmatch(r"[-+]?\d+\.?\d*", sun) else 0
    return [float(card[0]) for card in cards if not isclose(abs(float(card[0])), solar, rel_tol=1e-3)]


def dopcor_redshift(numbers: list[float], middle: float, declared: float | None) -> float:
    """The whole shift, given the middle wavelength as it is stored, and the redshift that the file declares."""
    stretch = 1.0
    for number in numbers:
        if declared and declared > 0.001 and number > 0.01:
            is_redshift = isclose(stretch * (1 + number) - 1, declared, rel_tol=0.1, abs_tol=0.005)
        else:
            is_redshift = number < _SURE_REDSHIFT or (number < 10 and middle * (1 + number) < _INFRARED)
        if is_redshift and stretch * (1 + number) - 1 >= REDSHIFTS[0]:
            stretch *= 1 + number
        elif abs(speed := number / LIGHT_KM_S) < 1:
            stretch *= sqrt((1 + speed) / (1 - speed))
    return round(stretch - 1, 10) if abs(stretch - 1) > EARTHS_MOTION else 0
