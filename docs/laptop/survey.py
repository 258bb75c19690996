"""A simulated survey, for trying a deployment: ordinary objects to train on, then an hour of small exposures."""

import os
import random
import time

from broker import Publisher
from broker.spectra.simulate import simulate

EXPOSURES, SECONDS_APART = 120, 30


def send(spectra):
    with Publisher(os.environ["NOVELTY_BROKER_BOOTSTRAP"]) as publisher:
        for spectrum in spectra:
            publisher.send(spectrum)


def objects(count, seed, novelties=0):
    """Three in five are galaxies, and the rest are quasars and stars. They come well mixed."""
    galaxies = simulate(3 * count // 5, seed, novelties=novelties)
    quasars, stars = (simulate(count // 5, seed, spectral_class=name) for name in ("QSO", "STAR"))
    return random.sample([*galaxies, *quasars, *stars], count)


start = int(time.time())  # As a seed, it makes each run's objects new.
send(objects(2000, seed=start))
for exposure in range(1, EXPOSURES + 1):
    time.sleep(SECONDS_APART)
    send(objects(100, seed=start + exposure, novelties=1))
