from itertools import cycle

import numpy as np

from broker import planting, read_spectra
from broker.model.store.registry import load_model
from tests.parts import shared


def test_a_bright_supernova_is_not_taken_for_the_sky(sdss_registry):
    hosts = list(read_spectra(shared("data/sdss/galaxies")))[::3]
    with_supernovae = [planting.with_example(*pair, 0.5) for pair in zip(hosts, cycle(planting.held_out_supernovae()))]
    model = load_model(sdss_registry)
    before, after = (
        np.mean(["sky_residual" in each.flags for each in model.assess(s)]) for s in (hosts, with_supernovae)
    )
    assert after - before < 0.05
