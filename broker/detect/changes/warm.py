"""One comparison of made-up epochs, so that the kernels are compiled before there is work to hold up."""

import numpy as np

from broker.detect.changes.alerts import changed_alert
from broker.detect.changes.blurring import blur
from broker.detect.changes.compact import compact
from broker.detect.changes.history import Judge
from broker.records.epoch import Epoch
from broker.spectra.spectrum import Spectrum


def warm_up() -> None:
    wavelength = np.geomspace(4000, 9000, 2000)
    flat = np.ones_like(wavelength)
    earlier, later = (
        Epoch.decode(
            compact(Spectrum(spectrum_id="-", redshift=0.1, wavelength=wavelength, flux=flux, ivar=100 * flat))
        )
        for flux in (flat, flat + np.exp(-(((wavelength - 7220) / 60) ** 2)))
    )
    if judgement := Judge(alert_rate=1).judge(later, [earlier]):
        changed_alert(judgement, [earlier, later], "")
    blur(np.ones((4, 2), np.float32), 1)  # These two have one resolution.
