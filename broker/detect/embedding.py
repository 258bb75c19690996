"""The few numbers of each scan that a score record carries, so that similar spectra can be found later."""

from dataclasses import dataclass

import numpy as np

from broker.arrays import Floats, Ints
from broker.detect.misfit import Scan

SHAPE_COEFFICIENTS = 12
LINE_COEFFICIENTS = 4


def embed(scan: Scan) -> Floats:
    """The leading coefficients of both bases, each of unit variance among the training spectra."""
    shape, lines = scan.shape.fit.coefficients, scan.lines.fit.coefficients
    return np.hstack([shape[:, :SHAPE_COEFFICIENTS], lines[:, :LINE_COEFFICIENTS]])


def strongest_residual(scan: Scan) -> tuple[Ints, Floats]:
    """The pixel of each row's strongest narrow residual, and its signed significance."""
    narrow = scan.maps[0].values
    pixel = abs(narrow).argmax(axis=1)
    return pixel, narrow[np.arange(len(narrow)), pixel]


@dataclass(frozen=True, eq=False)
class Reference:
    """A sample of the training spectra, as score records would describe them."""

    embedding: Floats
    residual_wavelength: Floats
    residual_strength: Floats
    redshift: Floats
    snr: Floats
    cluster: Ints
