"""Spectra: what they are, how they are read, and how they reach a common grid."""
