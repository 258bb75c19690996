import numpy as np
import pytest
from scipy.special import softmax
from sklearn.neural_network import MLPClassifier

from broker.detect.transients.network import Network


def test_a_stored_network_gives_the_probabilities_that_scikit_learn_does():
    rows = np.random.default_rng(0).normal(size=(90, 6)).astype(np.float32)
    learnt = MLPClassifier((8, 5), learning_rate_init=0.05, random_state=0)
    for _ in range(30):
        learnt.partial_fit(rows, rows[:, :3].argmax(axis=1), classes=[0, 1, 2])
    stored = Network(learnt.coefs_, learnt.intercepts_).arrays("one") | {"one_more.0": np.zeros((2, 2))}

    logits = Network.from_arrays(stored, "one")(rows)

    assert softmax(logits, axis=1) == pytest.approx(learnt.predict_proba(rows), abs=0.01)
