"""Spectra from the files that surveys and astronomers have."""

from broker.spectra.readers.walk import read_spectra

__all__ = ["read_spectra"]
