"""Ways in which a model stops being fit for its spectra."""

from dataclasses import replace

import numpy as np


def rippled(spectrum, height=0.04):
    """A fringe of 80 Å, as a new optical part might leave."""
    fringe = 1 + height * np.sin(2 * np.pi * spectrum.wavelength / 80)
    return spectrum.model_copy(update={"flux": spectrum.flux * fringe})


def blinded(model, by=300):
    """With the thresholds of its misfit tests raised."""

    def raised(test):
        return test._replace(tail=replace(test.tail, scores=test.tail.scores + by * test.tail.scale))

    def blind(tests):
        return replace(tests, general=raised(tests.general), searches=tuple(map(raised, tests.searches)))

    populations = {name: replace(each, misfit=blind(each.misfit)) for name, each in model.populations.items()}
    return replace(model, populations=populations)
