"""What the benchmarks share: real galaxies, large inputs made from them, the baseline and a CPU clock."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np

from broker import Spectrum, read_spectra
from tests.parts import SHARED

GALAXIES = SHARED / "data/sdss/galaxies"
DESI_WAVELENGTH = np.linspace(3600, 9824, 7781)


class Figure(NamedTuple):
    """One result. With a peer's value in the same unit, the report adds how many times better ours is."""

    what: str
    ours: float
    unit: str
    peer: float | None = None


def cpu_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """Median CPU time of a call, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return median(times[1:])


def baseline_microseconds() -> float:
    """CPU per spectrum of the careful NumPy scorer that lies beside the real spectra."""
    sys.path.append(str(SHARED / "tools"))
    from baseline import microseconds_per_spectrum

    return microseconds_per_spectrum()


def against_baseline(what: str, microseconds: Callable[[], float], rounds: int = 5) -> Figure:
    """Medians of rounds in turn, because a shared machine's speed wanders by a tenth from one minute to the next."""
    ours, peer = zip(*((microseconds(), baseline_microseconds()) for _ in range(rounds)), strict=True)
    return Figure(what, median(ours), "µs", median(peer))


@cache
def galaxies() -> list[Spectrum]:
    return list(read_spectra(GALAXIES))


def mixed_galaxies(count: int, seed: int = 0, *, desi: bool = False) -> Iterator[Spectrum]:
    return blends(galaxies(), count, seed, desi=desi)


def blends(real: list[Spectrum], count: int, seed: int = 0, *, desi: bool = False) -> Iterator[Spectrum]:
    """Any number of distinct spectra: blends of two real ones in the rest frame, with fresh noise."""
    rng = np.random.default_rng(seed)
    levels = [np.median(spectrum.flux) for spectrum in real]
    for serial in range(count):
        i, j = rng.integers(len(real), size=2)
        host, guest = real[i], real[j]
        wavelength = DESI_WAVELENGTH if desi else host.wavelength
        shifted = guest.wavelength * (1 + host.redshift) / (1 + guest.redshift)
        share = rng.uniform(0, 0.5)
        flux = (1 - share) * np.interp(wavelength, host.wavelength, host.flux)
        flux += share * np.interp(wavelength, shifted, guest.flux) * levels[i] / levels[j]
        good = np.interp(wavelength, host.wavelength, host.ivar > 0) == 1
        ivar = good * np.interp(wavelength, host.wavelength, host.ivar)
        flux[good] += 0.7 * rng.standard_normal(good.sum()) / np.sqrt(ivar[good])
        yield Spectrum(
            spectrum_id=f"mixed-{seed}-{serial}",
            wavelength=wavelength,
            flux=flux,
            ivar=ivar,
            redshift=host.redshift,
            spectral_class=host.spectral_class,
        )
