"""A simulated survey, for trying a deployment: ordinary galaxies to train on, then an hour of small exposures."""

import os
import time

from broker import Publisher
from broker.spectra.simulate import simulate

EXPOSURES, SECONDS_APART = 120, 30


def send(spectra):
    with Publisher(os.environ["NOVELTY_BROKER_BOOTSTRAP"]) as publisher:
        for spectrum in spectra:
            publisher.send(spectrum)


start = int(time.time())  # As a seed, it makes each run's galaxies new.
send(simulate(2000, seed=start))
for exposure in range(1, EXPOSURES + 1):
    time.sleep(SECONDS_APART)
    send(simulate(100, seed=start + exposure, novelties=1))
