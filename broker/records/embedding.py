"""The layout of a record's `embedding`, by which similar spectra are found. It has three parts, in this order:

TYPE      what the model explains: the leading coefficients of its two bases
PROFILE   what it does not: the residual at the broad scale, in σ, from blue to red
PEAKS     pixel and signed σ of the second strongest narrow residual, and of the strongest medium and broad ones
"""

SHAPE_COEFFICIENTS, LINE_COEFFICIENTS = 8, 4
PROFILE_BINS = 46  # each 5,000 km/s wide on the paper's grid: about one feature of a supernova

TYPE = slice(0, SHAPE_COEFFICIENTS + LINE_COEFFICIENTS)
PROFILE = slice(TYPE.stop, TYPE.stop + PROFILE_BINS)
PEAKS = slice(PROFILE.stop, PROFILE.stop + 6)
SIZE = PEAKS.stop
