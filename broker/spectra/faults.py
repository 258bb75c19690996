"""The ways in which an instrument or its pipeline spoils a spectrum."""

from enum import IntFlag


class Fault(IntFlag):
    """Bits, so that compiled loops can set them. Each has a flag of the same name in the score record."""

    SPIKE = 1
    SKY_RESIDUAL = 2
    TELLURIC_RESIDUAL = 4
    ARM_STEP = 8
    DROPOUT = 16
    EXCESS_NOISE = 32
    NO_SIGNAL = 64
