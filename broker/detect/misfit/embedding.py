"""The few numbers of each scan that a record carries, so that similar spectra can be found later."""

import numpy as np

from broker.detect.misfit.scan import BROAD, MEDIUM, NARROW, Scan
from broker.jit import kernel
from broker.jit.searches import place_of_strongest
from broker.records.embedding import LINE_COEFFICIENTS, PEAKS, PROFILE, PROFILE_BINS, SHAPE_COEFFICIENTS
from broker.support.arrays import Floats

SAME_FEATURE = 12  # pixels on either side of a narrow peak that may belong to it

_PROFILE, _PEAKS = PROFILE.start, PEAKS.start


@kernel
def embed(scan: Scan, embedding: Floats) -> tuple[int, float]:
    """Fill in a row of zeros, and return the pixel and signed significance of the strongest narrow residual."""
    shape, lines, broad = scan.shape.fit.coefficients, scan.lines.fit.coefficients, scan.broad
    # A model of few spectra has fewer coefficients than there is room for.
    for k in range(min(len(shape), SHAPE_COEFFICIENTS)):
        embedding[k] = shape[k]
    for k in range(min(len(lines), LINE_COEFFICIENTS)):
        embedding[SHAPE_COEFFICIENTS + k] = lines[k]
    for k in range(PROFILE_BINS):
        start = k * len(broad) // PROFILE_BINS
        stop = max((k + 1) * len(broad) // PROFILE_BINS, start + 1)
        for b in range(start, stop):
            embedding[_PROFILE + k] += broad[b] / np.float32(stop - start)
    first, others = _first_and_others(scan.narrow)
    for k, (values, width) in enumerate(((others, NARROW.width), (scan.medium, MEDIUM.width), (broad, BROAD.width))):
        place = place_of_strongest(values)
        embedding[_PEAKS + 2 * k], embedding[_PEAKS + 2 * k + 1] = (place + 0.5) * width - 0.5, values[place]
    return first, scan.narrow[first]


@kernel
def _first_and_others(narrow: Floats) -> tuple[int, Floats]:
    """The place of the strongest feature, and a copy of the row without it."""
    first, others = place_of_strongest(narrow), np.empty_like(narrow)
    for j in range(len(narrow)):
        others[j] = narrow[j]
    for j in range(max(first - SAME_FEATURE, 0), min(first + SAME_FEATURE + 1, len(narrow))):
        others[j] = 0
    return first, others
