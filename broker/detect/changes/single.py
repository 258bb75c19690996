"""Constants that keep a kernel's loops in single precision, where plain ones would widen them."""

from typing import cast

import numpy as np

ZERO, HALF, ONE = (cast(float, np.float32(value)) for value in (0, 0.5, 1))
