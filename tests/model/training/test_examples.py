import numpy as np
import pytest

from broker import BrokerError
from broker.model.recipe import Recipe
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate

LINES = [("a", 4500), ("b", 5450)]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"selection": {"classes": ["GALXY", "QSO"]}}, "GALXY looks like a misspelling of GALAXY"),
        ({"populations": [{"class": "starr"}]}, "STARR looks like a misspelling of STAR"),
        ({"selection": {"classes": ["GALAXY", "QOS"]}}, "too few spectra have the recipe's class QOS"),
        ({"phenomena": [{"name": "x", "lines": LINES, "classes": ["GALXY"]}]}, "class GALXY, which is none of GALAXY"),
        ({"phenomena": [{"name": "x", "spectra": "quasars", "rivals": ["broad"]}]}, "rival broad, which is none of"),
        ({"phenomena": [{"name": "x", "spectra": "supernovae"}]}, "both have the provided supernovae"),
        ({"phenomena": [{"name": "x", "lines": LINES * 2500}]}, "5,000 lines"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(settings, complaint):
    with pytest.raises(BrokerError, match=complaint):
        train(simulate(60), Recipe(**settings))


def test_an_example_wholly_off_the_grid_is_named(tmp_path):
    wavelength = np.arange(12_000, 20_000, 10.0)
    np.savetxt(tmp_path / "infrared.txt", np.c_[wavelength, np.random.default_rng(0).normal(10, 0.1, len(wavelength))])
    with pytest.raises(BrokerError, match=r"infrared.* spans 12000 to 19990 Å at rest, wholly outside the grid"):
        train(simulate(60), Recipe(phenomena=[{"name": "x", "spectra": str(tmp_path)}]))
