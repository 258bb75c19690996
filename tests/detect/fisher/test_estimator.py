import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from broker import FisherDetector
from broker.compare.toys import TOYS, point_biserial
from broker.detect.fisher.scores import FisherModel
from tests.rig.fisher import assert_matches_reference, reference_terms

X = np.random.default_rng(0).normal(size=(2000, 3))


def model_of(detector):
    return FisherModel(
        detector.weights_, detector.means_, detector.covariances_, detector.score_mean_, detector.score_std_
    )


def test_scikit_learn_conventions():
    check_estimator(FisherDetector(), on_skip=None)


@pytest.mark.parametrize(("toy", "published"), [(TOYS[0], 0.9835), (TOYS[1], 0.9684)], ids=["1-D", "2-D"])
def test_table_1(toy, published):
    found = []
    for seed in range(5):
        points, novel = toy.draw(seed)
        detector = FisherDetector(n_components=100, random_state=seed).fit(points)
        found.append(point_biserial(detector.anomaly_score(points), novel))
    assert np.median(found) >= published
    assert_matches_reference(model_of(detector), points[::50])


@pytest.mark.parametrize("gradient", ["mu", "sigma"])
def test_each_method_gives_its_equation(gradient):
    detector = FisherDetector(4, gradient=gradient, random_state=0).fit(X)
    log_probability, gamma, vectors, S = reference_terms(model_of(detector), X, gradient)
    for found, expected in [
        (detector.anomaly_score(X), S.max(axis=1)),
        (detector.anomaly_score(X, normalized=True), ((S - S.mean(axis=0)) / S.var(axis=0)).max(axis=1)),
        (detector.fisher_vectors(X), vectors),
        (detector.predict(X), gamma.argmax(axis=1)),
        (detector.predict_proba(X), gamma),
        (detector.score_samples(X), log_probability),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_masked_array_means_the_same_as_nan():
    detector, masked = FisherDetector(4, random_state=0).fit(X), np.ma.masked_greater(X, 1)
    np.testing.assert_array_equal(detector.anomaly_score(masked), detector.anomaly_score(masked.filled(np.nan)))


@pytest.mark.parametrize(
    "setting", [{"n_components": 0}, {"gradient": "pi"}, {"variance_floor": 0}, {"min_members": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        FisherDetector(**setting).fit(X)


def test_infinity_and_an_unknown_gradient_are_refused():
    detector = FisherDetector(2).fit(X)
    with pytest.raises(ValueError, match="infinity"):
        detector.anomaly_score([[0, np.inf, 0]])
    with pytest.raises(ValueError, match="gradient"):
        detector.fisher_vectors(X, "mean")


def test_far_too_many_components_still_find_a_tight_group():
    points, novel = TOYS[0]._replace(ordinary=1000, novelties=40).draw(0)
    assert point_biserial(FisherDetector(1000, random_state=0).fit(points).anomaly_score(points), novel) > 0.9
