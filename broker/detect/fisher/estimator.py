"""The paper's method as a scikit-learn estimator, for any 2-D array."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from broker.detect.fisher.blocks import as_blocks
from broker.detect.fisher.em import MIN_MEMBERS, VARIANCE_FLOOR, default_components, fit_fisher
from broker.detect.fisher.scores import FisherModel, FisherScores, Gradient, fisher_vectors
from broker.support.arrays import Floats, Ints


class FisherDetector(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """Find small, tight families in data by their Fisher vectors (Rotman, Reis, Poznanski & Wolf 2019).

    NaN marks a missing value, which is marginalised. Score the rows that were fitted: a family stands out because it
    has earned a component of its own.

    Parameters
    ----------
    n_components : the most components to keep. By default, half the root of the number of rows, up to 200.
    gradient : "sigma" scores with Eq. 9, as the paper does, and "mu" with Eq. 8.
    variance_floor : the least variance, as a share of each column's spread.
    min_members : the fewest rows that a component may rest on.
    random_state : seeds the sample and the start.

    Attributes
    ----------
    weights_, means_, covariances_ : the diagonal mixture, shaped as in `GaussianMixture`.
    score_mean_, score_std_ : the moments of each component's score over the fitted rows (Eq. 15 and 16).
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        gradient: Gradient = "sigma",
        variance_floor: float = VARIANCE_FLOOR,
        min_members: int = MIN_MEMBERS,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.gradient = gradient
        self.variance_floor = variance_floor
        self.min_members = min_members
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        if self.n_components is not None:
            check_scalar(self.n_components, "n_components", Integral, min_val=1)
        if self.gradient not in get_args(Gradient):
            raise ValueError(f"gradient must be one of {get_args(Gradient)}, not {self.gradient!r}")
        check_scalar(self.variance_floor, "variance_floor", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.min_members, "min_members", Integral, min_val=1)
        rows = self._validated(X, reset=True)
        model = fit_fisher(
            as_blocks(rows),
            self.n_components or default_components(len(rows)),
            check_random_state(self.random_state).randint(np.iinfo(np.int32).max),
            variance_floor=self.variance_floor,
            min_members=self.min_members,
            gradient=self.gradient,
        )
        self.weights_, self.means_, self.covariances_ = model.weights, model.means, model.variances
        self.score_mean_, self.score_std_ = model.score_mean, model.score_std
        return self

    def anomaly_score(self, X: ArrayLike, *, normalized: bool = False) -> Floats:
        """Eq. 13, or Eq. 14 as printed. Higher is stranger."""
        scores = self.scores(X)
        return scores.normalized if normalized else scores.score

    def scores(self, X: ArrayLike) -> FisherScores:
        """Eq. 13, both forms of Eq. 14, the cluster and the log-probability of each row, in one pass."""
        parts = self._by_block(X, lambda model, block: model.score(block, self.gradient))
        return FisherScores(*map(np.concatenate, zip(*parts, strict=True)))

    def fisher_vectors(self, X: ArrayLike, gradient: Gradient | None = None) -> Floats:
        """Eq. 8 ("mu") or Eq. 9 ("sigma"), of shape (rows, components, columns). By default, the estimator's own."""
        return np.concatenate(self._by_block(X, lambda model, x: fisher_vectors(model, x, gradient or self.gradient)))

    def predict(self, X: ArrayLike) -> Ints:
        """The most likely component of each row."""
        return self.scores(X).cluster

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The posteriors γ, of shape (rows, components)."""
        return np.concatenate(self._by_block(X, _dense_posteriors))

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-probability of each row."""
        return self.scores(X).log_probability

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-probability."""
        return float(self.score_samples(X).mean())

    def _by_block(self, X: ArrayLike, function: Callable[[FisherModel, Floats], Any]) -> list[Any]:
        check_is_fitted(self)
        model = FisherModel(self.weights_, self.means_, self.covariances_, self.score_mean_, self.score_std_)
        return [function(model, block) for block in as_blocks(self._validated(X, reset=False))]

    def _validated(self, X: ArrayLike, *, reset: bool) -> Floats:
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.result_type(X, np.float32)), np.nan)
        dtypes = [np.float64, np.float32]
        rows: Floats = validate_data(self, X, reset=reset, dtype=dtypes, order="C", ensure_all_finite="allow-nan")
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _dense_posteriors(model: FisherModel, X: Floats) -> Floats:
    row, k, gamma, *_ = model.posteriors(X)
    dense = np.zeros((len(X), len(model.weights)))
    dense[row, k] = gamma
    return dense
