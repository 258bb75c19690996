import csv

import numpy as np

from broker import read_spectra
from broker.model.store.registry import load_model
from tests.parts import shared


def test_a_bright_supernova_is_not_taken_for_the_sky(sdss_registry):
    folder = shared("data/supernovae")
    with (folder / "catalog.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if int(row["first_wavelength"]) <= 3900]
    supernovae = [np.loadtxt(folder / row["file"]).T for row in rows if int(row["last_wavelength"]) >= 7300]
    hosts, with_supernovae = list(read_spectra(shared("data/sdss/galaxies")))[::3], []
    for at, host in enumerate(hosts):
        light = np.interp(host.wavelength / (1 + host.redshift), *supernovae[at % len(supernovae)][:2])
        flux = host.flux + 0.5 * np.median(host.flux) * light / np.quantile(light, 0.9)
        with_supernovae.append(host.model_copy(update={"flux": flux}))
    model = load_model(sdss_registry)
    before, after = (
        np.mean(["sky_residual" in each.flags for each in model.assess(s)]) for s in (hosts, with_supernovae)
    )
    assert after - before < 0.05
