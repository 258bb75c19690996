"""The model that ships with the package. Its folder's README gives its credit and its limits."""

from pathlib import Path

from broker.model.frozen import Model
from broker.model.store.registry import load_model

STARTER = Path(__file__).parents[1] / "starter"
"""A registry with one version. models/build_starter.py writes it."""


def starter_model() -> Model:
    """A model of public SDSS galaxies, quasars and stars."""
    return load_model(STARTER)
