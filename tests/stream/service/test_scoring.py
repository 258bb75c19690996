import pytest

from broker import BrokerError
from broker.detect.archetypes.library import library
from broker.detect.transients.alone import shipped_typist
from broker.model.frozen import Model
from broker.model.recipe import Recipe
from broker.model.store.starter import starter_model
from broker.model.training.trainer import train
from broker.records.alert import Alert
from broker.spectra.simulate import simulate
from broker.stream.runtime.metrics import ServeMetrics
from broker.stream.service.scoring import Scorer, rehearse
from tests.parts import ROOT


@pytest.fixture(scope="module")
def distant():
    return train(simulate(60, redshift=1.0), Recipe.read(ROOT / "models/desi-elg.toml"))


def test_the_trial_reaches_an_alert_under_a_model_of_distant_galaxies(distant, monkeypatch):
    scorer = Scorer(None, ServeMetrics())
    scorer.trial(distant)
    monkeypatch.setattr(Alert, "of", lambda *_: 1 / 0)
    with pytest.raises(BrokerError, match="known to be good"):
        scorer.trial(distant)


def test_a_trial_that_scores_nothing_fails(distant, monkeypatch):
    beyond_the_grid = [each.model_copy(update={"wavelength": each.wavelength * 5}) for each in distant.specimens()]
    monkeypatch.setattr(Model, "specimens", lambda _: beyond_the_grid)
    with pytest.raises(BrokerError, match="it cannot alert"):
        Scorer(None, ServeMetrics()).trial(distant)


def test_a_rehearsal_loads_what_the_first_alert_needs(distant):
    for model in starter_model(), distant:
        for loader in library, shipped_typist:
            loader.cache_clear()
        rehearse(model)
        assert all(loader.cache_info().currsize for loader in (library, shipped_typist))
