import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier

from broker.compare import methods

rng = np.random.default_rng(0)
# Rows near a line through 40 dimensions, and one that is far from it although each of its values is ordinary.
SAMPLE = rng.normal(size=(300, 1)) + rng.normal(0, 0.1, (300, 40))
STRANGER = rng.choice([-2.0, 2.0], (1, 40))


@pytest.mark.parametrize(
    "method",
    [
        methods.local_outlier_factor,
        methods.nearest_neighbours,
        methods.isolation_forest,
        methods.unsupervised_forest,
        methods.pca_reconstruction,
    ],
)
def test_higher_is_stranger(method):
    score = method(SAMPLE, 0)
    assert score(STRANGER)[0] > np.quantile(score(SAMPLE), 0.9)


def test_a_row_of_the_sample_is_not_its_own_neighbour():
    X = np.concatenate([SAMPLE, STRANGER])
    distances = cdist(X, SAMPLE)
    np.fill_diagonal(distances, np.inf)
    np.testing.assert_allclose(methods.nearest_neighbours(SAMPLE, 0)(X), np.sort(distances)[:, methods.NEIGHBOURS - 1])


def test_the_forest_gives_the_mean_of_all_pairwise_distances(monkeypatch):
    forest = RandomForestClassifier(10, random_state=0)
    monkeypatch.setattr(methods, "RandomForestClassifier", lambda **settings: forest)
    found = methods.unsupervised_forest(SAMPLE, 0)(SAMPLE)
    leaves, real = forest.apply(SAMPLE), np.transpose([tree.predict(SAMPLE) == 1 for tree in forest])
    distances = 1 - ((leaves[:, None] == leaves) & real).mean(axis=2)
    np.testing.assert_allclose(found, distances.mean(axis=1))
