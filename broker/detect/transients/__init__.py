"""Recognising and typing transients, by networks that learnt from real spectra."""
