"""Whether a spectrum's lines are far wider than its pixels suggest."""

import numpy as np

from broker.detect.misfit.scan import Scan
from broker.detect.misfit.windows import convolve, gaussian

BLUR = gaussian(7).taps  # a resolving power of 260 on the default grid
PLAINLY = 25.0  # χ²


def is_blurred(scan: Scan) -> bool:
    """Blurred lines must fit better, and in absorption too: broad emission alone is the object's own doing."""
    (_, _, model), weighted, weights = scan.lines
    contrast, advantages = weighted + weights * model, []
    for lines in (model.clip(0), model.clip(None, 0)):
        shapes = np.array([convolve(lines, BLUR), lines])
        shapes -= [convolve(convolve(each, BLUR), BLUR) / sum(BLUR) ** 2 for each in shapes]
        blurred, sharp = (shapes @ contrast).clip(0) ** 2 / (shapes**2 @ weights + 1e-9)
        advantages.append(blurred - sharp)
    return bool(min(advantages) > 0 and sum(advantages) > PLAINLY)
