import pytest

from broker import BrokerError
from broker.model.recipe import Recipe
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from broker.stream.runtime.metrics import ServeMetrics
from broker.stream.service.scoring import Scorer
from tests.parts import ROOT


def test_the_trial_reaches_an_alert_under_a_model_of_distant_galaxies(monkeypatch):
    model = train(simulate(60, redshift=1.0), Recipe.read(ROOT / "models/desi-elg.toml"))
    scorer = Scorer(None, ServeMetrics())
    scorer.trial(model)
    monkeypatch.setattr("broker.model.frozen.explain", lambda *_: 1 / 0)
    with pytest.raises(BrokerError, match="known to be good"):
        scorer.trial(model)
