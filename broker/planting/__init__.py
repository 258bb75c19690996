"""Plant known things in copies of spectra, and observe them again with more noise or another instrument.

A `strength` is the peak of what is planted, as a share of the spectrum's median flux. For absorption it is the depth.
A copy's `metadata["planted"]` names what it holds. Every choice is drawn from the generator that is given.
"""

from broker.planting.instrument import noisier, through_instrument
from broker.planting.light import (
    blue_flare,
    bump,
    held_out_supernovae,
    plant,
    signal_to_noise,
    trough,
    unexplained_line,
    with_example,
    with_lines,
    wrong_redshift,
)

__all__ = [
    "blue_flare",
    "bump",
    "held_out_supernovae",
    "noisier",
    "plant",
    "signal_to_noise",
    "through_instrument",
    "trough",
    "unexplained_line",
    "with_example",
    "with_lines",
    "wrong_redshift",
]
