"""The paper's comparisons with other detectors, on its toy problems and on one's own spectra."""
