"""Models that many tests share. Copy a registry before changing it."""

import pytest

from broker.model.store.registry import Registry, load_model
from broker.spectra.simulate import simulate
from tests.parts import run, shared


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep training shards out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOVELTY_BROKER_SHARDS", str(tmp_path_factory.mktemp("shards")))
        yield


@pytest.fixture(scope="session")
def registry(once):
    """A registry whose current model knows simulated galaxies."""
    from broker.model.training.trainer import train

    return once("registry", lambda folder: Registry(folder).add(train(simulate(800, seed=1234))))


@pytest.fixture(scope="session")
def model(registry):
    return load_model(registry)


@pytest.fixture(scope="session")
def sdss_registry(once):
    """A registry whose current model knows the real galaxies."""
    return once("sdss-registry", lambda folder: run("train", shared("data/sdss/galaxies"), "--registry", folder))
