"""Models of real spectra, each trained once."""

import pytest

from broker import load_model
from broker.model.store.registry import Registry
from broker.model.store.starter import starter_model
from broker.model.training.trainer import train
from tests.rig.real import seen, unseen


@pytest.fixture(scope="session")
def trained(once):
    """`trained(name, spectra)` gives a model of what `spectra()` gives."""
    return lambda name, spectra: load_model(once(name, lambda folder: Registry(folder).add(train(spectra()))))


@pytest.fixture(scope="session")
def real(trained):
    return trained("real", lambda: seen("galaxy") + seen("quasar") + seen("star", 400))


@pytest.fixture(scope="session")
def hosts():
    return unseen("galaxy", 40)


@pytest.fixture(scope="session")
def starter():
    return starter_model()
