"""The mixture's fit against scikit-learn's, and the Fisher scores against the baseline, each on one thread."""

import time
from collections.abc import Iterator
from itertools import islice

import numpy as np
from joblib import parallel_config
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.common import Figure, baseline_microseconds, cpu_seconds, galaxies, mixed_galaxies
from broker import FisherDetector
from broker.detect.fisher.scores import FisherModel
from broker.spectra.preprocess import Preprocessing, preprocess
from broker.support.arrays import Floats

ROWS, HELD_OUT, COMPONENTS = 30_000, 3_000, 200


def complete_rows(count: int) -> Floats:
    """Preprocessed spectra with gaps filled by the mean spectrum plus noise, because scikit-learn takes no NaN."""
    spectra, rng, parts = mixed_galaxies(count), np.random.default_rng(0), []
    while chunk := list(islice(spectra, 1000)):
        batch, _ = preprocess(chunk, Preprocessing())
        batch = batch[batch.snr >= 1]
        filler = np.nanmean(batch.flux, axis=0) + rng.standard_normal(batch.flux.shape) / batch.snr[:, None]
        parts.append(np.where(batch.mask, batch.flux, filler).astype(np.float32))
    return np.concatenate(parts)


def fit_seconds(estimator: FisherDetector | GaussianMixture, X: Floats) -> float:
    with threadpool_limits(1), parallel_config(backend="sequential"):
        start = time.process_time()
        estimator.fit(X)
        return time.process_time() - start


def measure() -> Iterator[Figure]:
    X, held_out = np.split(complete_rows(ROWS + HELD_OUT), [ROWS])
    FisherDetector(2).fit(X[:100])  # compiles
    ours = FisherDetector(COMPONENTS, random_state=0)
    peer = GaussianMixture(COMPONENTS, covariance_type="diag", random_state=0)
    yield Figure("Fit 30,000 × 3,349, K = 200, against scikit-learn", fit_seconds(ours, X), "s", fit_seconds(peer, X))
    yield Figure("Components kept", len(ours.weights_), "components")
    yield Figure("Held-out log-likelihood above scikit-learn's", ours.score(held_out) - peer.score(held_out), "nats")

    model = FisherModel(ours.weights_, ours.means_, ours.covariances_, ours.score_mean_, ours.score_std_)
    real, baseline = preprocess(galaxies()[:1000], Preprocessing())[0].flux, baseline_microseconds()
    for size in (250, 5):
        batches = np.split(real, range(size, len(real), size))
        seconds = cpu_seconds(lambda batches=batches: [model.score(batch) for batch in batches])
        yield Figure(
            f"Eq. 13 and 14 without preprocessing, batches of {size}", seconds / len(real) * 1e6, "µs", baseline
        )
