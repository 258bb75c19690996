"""Is a model fit for some spectra, and what would it have missed in them?"""
