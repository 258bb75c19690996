"""The mixture's fit against scikit-learn's, and the Fisher scores against the baseline, each on one thread."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from joblib import parallel_config
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.common import Figure, baseline_microseconds, cpu_seconds, galaxies, mixed_galaxies
from broker import FisherDetector, Spectrum
from broker.detect.fisher.scores import FisherModel
from broker.spectra.preprocess import Preprocessing, preprocess
from broker.support.arrays import Floats

ROWS, HELD_OUT, COMPONENTS = 30_000, 3_000, 200
QUIET_NOISE = 0.03  # of the median flux


def complete_rows(given: Iterable[Spectrum]) -> Floats:
    """Preprocessed spectra with gaps filled by the mean spectrum plus noise, because scikit-learn takes no NaN."""
    spectra, rng, parts = iter(given), np.random.default_rng(0), []
    while chunk := list(islice(spectra, 1000)):
        batch, _ = preprocess(chunk, Preprocessing())
        batch = batch[batch.snr >= 1]
        filler = np.nanmean(batch.flux, axis=0) + rng.standard_normal(batch.flux.shape) / batch.snr[:, None]
        parts.append(np.where(batch.mask, batch.flux, filler).astype(np.float32))
    return np.concatenate(parts)


def noisy_blends(count: int) -> Floats:
    """With the noise of the survey, which differs from row to row."""
    return complete_rows(mixed_galaxies(count))


def quiet_blends(count: int) -> Floats:
    """Two galaxies in any proportion, and the same small noise in every row. They form many tight families."""
    real, rng = complete_rows(galaxies()), np.random.default_rng(0)
    rows = QUIET_NOISE * rng.standard_normal((count, real.shape[1]), np.float32)
    for row, share in zip(rows, rng.random(count), strict=True):
        row += [share, 1 - share] @ real[rng.integers(len(real), size=2)]
    return rows


def fit_seconds(estimator: FisherDetector | GaussianMixture, X: Floats) -> float:
    with threadpool_limits(1), parallel_config(backend="sequential"):
        start = time.process_time()
        estimator.fit(X)
        return time.process_time() - start


def measure() -> Iterator[Figure]:
    for kind, blends, floor in (("quiet", quiet_blends, 1e-4), ("noisy", noisy_blends, 1e-6)):
        X, held_out = np.split(blends(ROWS + HELD_OUT), [ROWS])
        FisherDetector(2).fit(X[:100])  # compiles
        ours = FisherDetector(COMPONENTS, random_state=0)
        peer = GaussianMixture(COMPONENTS, covariance_type="diag", reg_covar=floor, random_state=0)
        seconds, peers_seconds = fit_seconds(ours, X), fit_seconds(peer, X)
        yield Figure(f"Fit 30,000 × 3,349 {kind} blends, K = 200, against scikit-learn", seconds, "s", peers_seconds)
        yield Figure("  components kept", len(ours.weights_), "components")
        yield Figure("  held-out log-likelihood above its", ours.score(held_out) - peer.score(held_out), "nats")

    model = FisherModel(ours.weights_, ours.means_, ours.covariances_, ours.score_mean_, ours.score_std_)
    real, baseline = preprocess(galaxies()[:1000], Preprocessing())[0].flux, baseline_microseconds()
    for size in (250, 5):
        batches = np.split(real, range(size, len(real), size))
        seconds = cpu_seconds(lambda batches=batches: [model.score(batch) for batch in batches])
        yield Figure(
            f"Eq. 13 and 14 without preprocessing, batches of {size}", seconds / len(real) * 1e6, "µs", baseline
        )
