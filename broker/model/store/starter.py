"""The model that ships with the package. Its folder's README gives its credit and its limits."""

from broker.model.frozen import Model
from broker.model.store.registry import STARTER, load_model


def starter_model() -> Model:
    """A model of public SDSS galaxies, quasars and stars."""
    return load_model(STARTER)
