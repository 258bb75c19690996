"""From ordinary spectra to a calibrated model."""
