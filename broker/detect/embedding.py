"""The few numbers of each scan that a score record carries, so that similar spectra can be found later.

An embedding has three parts, in this order:

    TYPE      what the model explains: the leading coefficients of its two bases
    PROFILE   what it does not: the residual at the broad scale, in σ, from blue to red
    PEAKS     pixel and signed σ of the second strongest narrow residual, and of the strongest medium and broad ones
"""

import numpy as np

from broker.arrays import Floats, Ints
from broker.detect.misfit import Scan
from broker.jit import kernel

SHAPE_COEFFICIENTS, LINE_COEFFICIENTS = 8, 4
PROFILE_BINS = 46  # each 5,000 km/s wide on the default grid: about one feature of a supernova
SAME_FEATURE = 12  # pixels on either side of a narrow peak that may belong to it

TYPE = slice(0, SHAPE_COEFFICIENTS + LINE_COEFFICIENTS)
PROFILE = slice(TYPE.stop, TYPE.stop + PROFILE_BINS)
PEAKS = slice(PROFILE.stop, PROFILE.stop + 6)
SIZE = PEAKS.stop


def embed(scan: Scan) -> Floats:
    narrow, medium, broad = scan.maps[:3]
    rows = np.zeros((len(narrow.values), SIZE), np.float32)
    # A model of few spectra has fewer coefficients than there is room for.
    shape, lines = (
        scan.shape.fit.coefficients[:, :SHAPE_COEFFICIENTS],
        scan.lines.fit.coefficients[:, :LINE_COEFFICIENTS],
    )
    rows[:, : shape.shape[1]] = shape
    rows[:, SHAPE_COEFFICIENTS : SHAPE_COEFFICIENTS + lines.shape[1]] = lines
    rows[:, PROFILE] = _rebin(broad.values, PROFILE_BINS)
    peaks = [_peaks(narrow.values, 2)[:, 1], _peaks(medium.values, 1)[:, 0], _peaks(broad.values, 1)[:, 0]]
    for peak, scale in zip(peaks, (narrow, medium, broad), strict=True):
        peak[:, 0] = (peak[:, 0] + 0.5) * scale.window.width - 0.5
    rows[:, PEAKS] = np.hstack(peaks)
    return rows


def strongest_residual(scan: Scan) -> tuple[Ints, Floats]:
    """The pixel of each row's strongest narrow residual, and its signed significance."""
    pixel, strength = _peaks(scan.maps[0].values, 1)[:, 0].T
    return pixel.astype(np.int64), strength


@kernel
def _peaks(rows: Floats, count: int) -> Floats:
    """The place and value of each row's strongest few features."""
    peaks, heights = np.zeros((len(rows), count, 2), np.float32), np.empty(rows.shape[1], np.int32)
    for n in range(len(rows)):
        # The bits of a float without its sign order as its magnitude does, and a maximum of integers vectorises.
        bits = rows[n].view(np.int32)
        for j in range(len(heights)):
            heights[j] = bits[j] & 0x7FFFFFFF
        for k in range(count):
            highest, place = np.int32(0), np.int32(0)
            for j in range(len(heights)):
                highest = max(highest, heights[j])
            for j in range(len(heights)):
                place = max(place, np.int32(j) if heights[j] == highest else np.int32(0))
            peaks[n, k, 0], peaks[n, k, 1] = place, rows[n, place]
            heights[max(place - SAME_FEATURE, 0) : place + SAME_FEATURE + 1] = 0
    return peaks


@kernel
def _rebin(rows: Floats, bins: int) -> Floats:
    """Means over equal shares of each row."""
    size, means = rows.shape[1], np.empty((len(rows), bins), np.float32)
    for b in range(bins):
        start = b * size // bins
        stop = max((b + 1) * size // bins, start + 1)
        for n in range(len(rows)):
            total = np.float32(0)
            for j in range(start, stop):
                total += rows[n, j]
            means[n, b] = total / (stop - start)
    return means
