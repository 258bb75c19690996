"""Example spectra as directions for the score test, on one grid."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from broker.detect.misfit.scan import Scan, response, score_test
from broker.detect.misfit.split import BIN, FAINTEST
from broker.detect.phenomena.definitions import Phenomenon
from broker.detect.phenomena.library import Example
from broker.jit import kernel
from broker.spectra.grid import Grid
from broker.spectra.observation import REDSHIFTS
from broker.support.arrays import Floats, Ints

RARE = 8.0  # the χ² more that a rare type needs: odds of one in fifty
CONTINUUM_PIXELS = 101  # narrow features are what a mean over so many leaves
FEW_SHIFTS = 64  # are tried one by one. More are tried at once, by Fourier transform.


class Fits(NamedTuple):
    """One entry of each for every example."""

    shift: Ints
    significance: Floats
    amplitude: Floats


class Templates:
    """A phenomenon's examples on a grid's pixels, carried on as far as its velocities can bring them into view."""

    def __init__(self, phenomenon: Phenomenon, examples: Sequence[Example], grid: Grid) -> None:
        self.phenomenon, self.examples, self.grid = phenomenon, examples, grid
        (low, high), leeway = phenomenon.velocities_km_s, phenomenon.leeway_km_s
        slowest, fastest = round((low - leeway) / grid.km_s), round((high + leeway) / grid.km_s)
        farthest = round(math.log10(1 + REDSHIFTS[1]) / grid.step) if phenomenon.frame == "observer" else 0
        self._velocities, self._margin = np.arange(slowest, fastest + 1), fastest + CONTINUUM_PIXELS
        self._fast_enough = abs(self._velocities) * grid.km_s >= phenomenon.least_velocity_km_s
        # In the object's frame every spectrum asks for the same tables.
        self._bins_apart, self._transforms = lru_cache(1)(self._shape_tables), lru_cache(1)(self._line_tables)
        self._span = np.arange(-self._margin, grid.size - slowest + farthest + CONTINUUM_PIXELS)
        self.penalties = np.array([RARE * (each.type in phenomenon.rare_types) for each in examples])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A cluster's workers get it without its tables."""
        return Templates, (self.phenomenon, self.examples, self.grid)

    def light(self, example: int, shift: int) -> Floats:
        """An example, moved redward by some pixels."""
        return self._pixels[example, self._margin - shift :][: self.grid.size]

    @cached_property
    def at_rest(self) -> Floats:
        """Each example in the scan's broad bins."""
        return self._binned(np.zeros(1, int))

    def best(self, scan: Scan, redshift: float) -> Fits:
        """Each example at its best shift, for a spectrum whose redshift has moved it by so many pixels."""
        shifts, z, amplitudes = self._significances(scan, redshift)
        rows, places = np.arange(len(z)), z.argmax(axis=1)
        best = np.sqrt(np.maximum(np.maximum(z[rows, places], 0) ** 2 - self.penalties, 0))
        return Fits(shifts[places], best, np.broadcast_to(amplitudes, z.shape)[rows, places])

    def _significances(self, scan: Scan, redshift: float) -> tuple[Ints, Floats, Floats]:
        """The shifts, and at each the significance and the amplitude of each example."""
        shifts = self._velocities - (round(redshift) if self.phenomenon.frame == "observer" else 0)
        allowed = self._fast_enough & (shifts >= -redshift) if self.phenomenon.has_own_redshift else self._fast_enough
        if len(shifts) <= FEW_SHIFTS and not self.phenomenon.leeway_km_s:
            score, information = self._nearby(scan, shifts)
        elif self.phenomenon.sharp_features:
            score, information = self._by_lines(scan, shifts)
        else:  # Broad features change slowly, so they are tested a bin apart.
            found = broad_evidence(scan, self._bins_apart(int(shifts[0])))
            score, information = found.reshape(2, -1, len(self.examples)).mT
            shifts, allowed = shifts[::BIN], allowed[::BIN]
        information = np.maximum(information, 1e-3)
        return shifts, score / np.sqrt(information) * allowed, score / information

    def _nearby(self, scan: Scan, shifts: Ints) -> tuple[Floats, Floats]:
        """The score and information of each example. Over so few shifts, only the score of narrow lines changes."""
        middle = shifts[len(shifts) // 2 :][:1]
        score, information = broad_evidence(scan, self._binned(middle) if middle[0] else self.at_rest)[:, :, None]
        if self.phenomenon.sharp_features:
            (weighted, weights), reached = _narrow_residual(scan), self._reached(shifts)
            zeros = np.zeros(len(shifts) - 1, np.float32)
            windows = sliding_window_view(np.concatenate([zeros, weighted, zeros]), reached.shape[1])
            score = score + reached @ np.ascontiguousarray(windows).T
            information = information + (reached[:, len(shifts) // 2 :][:, : len(weights)] ** 2 @ weights)[:, None]
        return score, information

    def _by_lines(self, scan: Scan, shifts: Ints) -> tuple[Floats, Floats]:
        """At many shifts at once, by Fourier transform."""
        transforms, length = self._transforms(int(shifts[0]))
        residual = fft.rfft(np.array(_narrow_residual(scan)), length).conj()
        score, information = fft.irfft(transforms * residual[:, None], length)[:, :, len(shifts) - 1 :: -1]
        return score, information

    def _binned(self, shifts: Ints) -> Floats:
        """Of shape (shifts × examples, bins)."""
        middles = np.arange(BIN // 2, self.grid.size + BIN // 2, BIN) + self._margin
        return np.ascontiguousarray(self._bin_means[middles - shifts[:, None]].transpose(0, 2, 1)).reshape(
            -1, len(middles)
        )

    def _reached(self, shifts: Ints) -> Floats:
        """The narrow features that some shift brings onto the grid."""
        return self._narrow_features[:, self._margin - shifts[-1] : self._margin - shifts[0] + self.grid.size]

    def _shape_tables(self, first_shift: int) -> Floats:
        return self._binned((self._velocities - self._velocities[0] + first_shift)[::BIN])

    def _line_tables(self, first_shift: int) -> tuple[NDArray[np.complexfloating], int]:
        reached = self._reached(self._velocities - self._velocities[0] + first_shift)
        length = fft.next_fast_len(reached.shape[1], real=True)
        return fft.rfft(np.array([reached, reached**2]), length), length

    @cached_property
    def _pixels(self) -> Floats:
        """Each has a 90th percentile of one. Beyond its ends it is level."""
        wavelength = self.grid.wavelength(self._span)
        rows = [
            np.interp(wavelength, each.wavelength, each.flux / np.quantile(each.flux, 0.9)) for each in self.examples
        ]
        return np.array(rows, np.float32)

    @cached_property
    def _bin_means(self) -> Floats:
        return np.ascontiguousarray(running_mean(self._pixels, BIN).T)

    @cached_property
    def _narrow_features(self) -> Floats:
        return self._pixels - running_mean(self._pixels, CONTINUUM_PIXELS)


@kernel
def broad_evidence(scan: Scan, directions: Floats) -> Floats:
    """The score and the information for adding each row of binned light to the spectrum, as two rows."""
    gain, evidence = response(scan), np.empty((2, len(directions)))
    for n in range(len(directions)):
        evidence[0, n], evidence[1, n] = evidence_for(scan, gain, directions[n])
    return evidence


@kernel
def evidence_for(scan: Scan, gain: Floats, light: Floats) -> tuple[float, float]:
    shape = np.empty_like(gain)
    for b in range(len(gain)):
        shape[b] = gain[b] * light[b]
    score, information = score_test(shape, scan.shape.weighted, scan.shape.weights, scan.absorbable)
    return score, max(information, 1e-3)


def amount_of(scan: Scan, light: Floats) -> float:
    """How many times a wide light the continuum's residual still holds."""
    bins = np.add.reduceat(light, np.arange(0, len(light), BIN)) / np.float32(BIN)
    score, information = broad_evidence(scan, bins[None])
    return float(score[0] / information[0])


def running_mean(rows: Floats, width: int) -> Floats:
    places = np.arange(rows.shape[1] + width) - (width // 2 + 1)
    sums = rows.take(places, axis=1, mode="clip").cumsum(axis=1, dtype=float)
    return np.asarray((sums[:, width:] - sums[:, :-width]) / width, np.float32)


def _narrow_residual(scan: Scan) -> tuple[Floats, Floats]:
    """The weighted residual and its weights, for light and not for contrast."""
    continuum = np.maximum(scan.continuum, FAINTEST)
    return scan.lines.weighted / continuum, scan.lines.weights / continuum**2
