"""Where a spectrograph and the sky above it go wrong. Wavelengths are observed, in vacuum Å."""

import re
from functools import lru_cache

from pydantic import Field, PositiveFloat

from broker.support.settings import Settings

Range = tuple[PositiveFloat, PositiveFloat]

_MANY_OUTLIERS = 16  # an SDSS warning that mostly marks high S/N

# [O I] airglow and Na D, which the Milky Way also absorbs.
BRIGHT_SKY_LINES = (5578.9, 5891.6, 5897.6, 6302.0, 6365.5)
# Mercury lamps, then OH and O2 airglow: the peaks that at least double the median variance of faint SDSS spectra.
SKY_LINES = (
    4047.7, 4359.4, 5462.4, 6831.3, 6835.7, 6866.1, 6872.2, 6925.2, 6951.0, 7242.9, 7246.3, 7278.2, 7286.4, 7305.8,
    7318.3, 7331.3, 7343.0, 7360.6, 7371.3, 7394.1, 7403.9, 7440.5, 7526.1, 7573.8, 7601.8, 7607.0, 7716.7, 7727.2,
    7752.7, 7762.1, 7782.5, 7796.3, 7810.7, 7823.6, 7843.4, 7855.6, 7862.3, 7872.4, 7882.0, 7892.1, 7915.8, 7923.1,
    7933.7, 7951.2, 7966.9, 7981.5, 7995.4, 8016.4, 8028.0, 8064.5, 8283.3, 8290.7, 8300.7, 8313.0, 8346.8, 8354.9,
    8366.9, 8384.6, 8401.5, 8417.5, 8432.6, 8454.5, 8467.8, 8495.7, 8507.2, 8550.9, 8632.8, 8661.5, 8667.2, 8763.6,
    8769.8, 8780.1, 8793.6, 8829.2, 8838.7, 8852.1, 8869.7, 8888.0, 8905.7, 8922.1, 8945.6, 8960.2, 8990.8, 9003.7,
    9052.0, 9105.6, 9121.8, 9138.8, 9156.0, 9162.7, 9177.4, 9200.7, 9315.1, 9325.9, 9340.0, 9378.0, 9403.9, 9421.6,
    9442.0, 9460.3, 9479.5, 9504.1, 9521.5, 9554.8, 9569.4, 9609.7, 9623.1, 9671.3, 9683.5, 9701.8, 9722.4, 9739.6,
    9793.0, 9801.8, 9851.0, 9874.2, 9897.0, 9916.9, 9948.0, 9959.3, 10015.4, 10027.6, 10085.0, 10126.5, 10155.5,
    10174.1, 10192.0, 10213.0, 10228.4, 10288.8, 10297.7,
)  # fmt: skip
# Oxygen's B and A bands, and water's.
TELLURIC_BANDS = ((6860.0, 6945.0), (7160.0, 7340.0), (7588.0, 7705.0), (8130.0, 8350.0), (8930.0, 9800.0))


class Instrument(Settings):
    """What artefact recognition must know of one spectrograph."""

    resolving_power: tuple[Range, ...] = Field(min_length=1)
    """The sharpest that it gets, as (wavelength, λ / FWHM) in ascending order of wavelength."""
    arm_joins: tuple[Range, ...] = ()
    bright_sky_lines: tuple[PositiveFloat, ...] = BRIGHT_SKY_LINES
    """Always masked."""
    sky_lines: tuple[PositiveFloat, ...] = SKY_LINES
    """Masked where they leave a residual."""
    airglow_from: PositiveFloat = 6820.0
    """Where the forest of sky lines begins."""
    telluric_bands: tuple[Range, ...] = TELLURIC_BANDS


# The resolving powers lie just above the sharpest that the surveys' own files give.
INSTRUMENTS = {
    "SDSS": Instrument(
        resolving_power=((3800, 1900), (5000, 2300), (5700, 2500), (7500, 2500), (9000, 2900)),
        arm_joins=((5750, 6250),),
    ),
    "DESI": Instrument(
        resolving_power=((3600, 2400), (5780, 3900), (7570, 5100), (9050, 5600)), arm_joins=((5660, 5930), (7470, 7720))
    ),
    "LAMOST": Instrument(resolving_power=((3700, 1700), (5500, 2200), (9000, 2400)), arm_joins=((5700, 5900),)),
}


@lru_cache
def survey_name(survey: str | None) -> str:
    """One spelling for a survey: "sdss-dr17" and "eBOSS" are SDSS, and "desi_main" is DESI."""
    name = (survey or "").strip().upper()
    known = re.match(r"(SDSS|E?BOSS|SEGUE|(DESI|LAMOST))(?![A-Z])", name)
    return (known[2] or "SDSS") if known else name


def doubts_redshift(survey: str | None, warning: int | None) -> bool:
    """Whether a pipeline's warning bits say that the redshift may be wrong."""
    return bool((warning or 0) & ~(_MANY_OUTLIERS if survey_name(survey) == "SDSS" else 0))
