"""What `check` finds. A version stores one of its own held-out spectra, with the fingerprints of all its spectra."""

from typing import Literal
from zlib import crc32

import numpy as np

from broker.records.base import Record
from broker.spectra.spectrum import Spectrum


def fingerprint(spectrum: Spectrum) -> int:
    """Whether the flux rises or falls at 64 places. Noise decides that, and a new name, unit or format keeps it."""
    flux = spectrum.flux[(spectrum.ivar > 0) & np.isfinite(spectrum.flux)].astype(np.float32)
    places = np.linspace(0, len(flux) - 2, 64).astype(int) if len(flux) > 1 else np.zeros(0, int)
    return crc32(np.packbits(flux[places + 1] > flux[places]).tobytes())


class Band(Record):
    """All of a population's spectra, or a third of them by S/N or by redshift."""

    by: Literal["all", "snr", "redshift"] = "all"
    low: float | None = None
    high: float | None = None


class Honesty(Band):
    spectra: int
    """Judged, and not trained on."""
    alerts: int
    near_misses: int
    """Those in the lowest tenth of the p-values that do not alert. Real oddities alert, so they hardly add to these."""


class Completeness(Band):
    phenomenon: str
    strength: float
    planted: int
    alerted: int
    named: int
    """Alerted under the right name."""


class NameCount(Record):
    name: str
    alerts: int
    false_per_100k: int
    """Expected from the alerts' own confidences."""
    at_most_per_100k: int
    """The 95% upper limit, if every one of the alerts is false."""


class PopulationCheck(Record):
    name: str
    spectra: int
    set_aside: dict[str, int]
    trained_on: int
    """Of those judged. They count in none of the figures below."""
    honesty: list[Honesty]
    """The first is for all the spectra."""
    names: list[NameCount]
    completeness: list[Completeness]
    blatant: tuple[int, int]
    """Of the planted lines that stand far above the noise: how many alerted, and how many there were."""

    @property
    def judged(self) -> int:
        return self.spectra - sum(self.set_aside.values())


class Check(Record):
    verdict: Literal["fit", "unfit", "too_few"]
    reasons: list[str]
    alert_rate: float
    spectra: int
    populations: list[PopulationCheck]
    marked: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """The present verdict on each spectrum that was marked interesting, or else "absent"."""
