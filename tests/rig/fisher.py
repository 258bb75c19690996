"""The paper's equations in plain float64, with no shortcut, for the fast code to be checked against."""

import numpy as np
from scipy.special import logsumexp

from broker.detect.fisher.scores import FisherScores


def reference_terms(model, X, gradient="sigma"):
    """Log-probability, posteriors, Fisher vectors and S_k."""
    sigma, weights = np.sqrt(model.variances), model.weights[:, None]
    z = (X.astype(float)[:, None] - model.means) / sigma
    log_p = -(z**2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))
    joint = np.log(model.weights) + np.nansum(log_p, axis=2)
    log_probability = logsumexp(joint, axis=1)
    gamma = np.exp(joint - log_probability[:, None])
    vectors = gamma[..., None] * (z / np.sqrt(weights) if gradient == "mu" else (z**2 - 1) / np.sqrt(2 * weights))
    observed_share = (~np.isnan(z) / sigma).sum(axis=2) / (1 / sigma).sum(axis=1)
    S = np.nansum(np.exp(log_p) * vectors**2, axis=2) / np.where(observed_share > 0, observed_share, 1)
    return log_probability, gamma, np.nan_to_num(vectors), S


def assert_matches_reference(model, X):
    log_probability, gamma, _, S = reference_terms(model, X)
    excess = S - model.score_mean
    normalized, standardized = (excess / model.score_std**2).max(axis=1), (excess / model.score_std).max(axis=1)
    expected, found = FisherScores(None, S.max(axis=1), normalized, standardized, log_probability), model.score(X)
    np.testing.assert_allclose(gamma[np.arange(len(X)), found.cluster], gamma.max(axis=1), rtol=1e-6)
    for name in FisherScores._fields[1:]:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5, atol=1e-9, err_msg=name)
