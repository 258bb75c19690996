"""Make a mixture smaller by merging the components that are most alike."""

import numpy as np

from broker.detect.fisher.mixture import Mixture
from broker.support.arrays import Floats, Ints


def merged(mixture: Mixture, size: int) -> Mixture:
    """At most `size` components. Each merger is the one that loses the least likelihood."""
    weights, means, variances = mixture.weights.copy(), mixture.means.copy(), mixture.variances.copy()
    left, loss = np.arange(len(weights)), np.full((len(weights), len(weights)), np.inf)
    log_volumes = np.log(variances).sum(axis=1)

    def pooled(k: int, others: Ints | int) -> Floats:
        """The variances that component k would have together with each of the others."""
        share = (weights[k] / (weights[k] + weights[others]))[..., None]
        return np.asarray(
            share * variances[k] + (1 - share) * (variances[others] + share * (means[k] - means[others]) ** 2)
        )

    def weigh(k: int, others: Ints) -> None:
        together = (weights[k] + weights[others]) * np.log(pooled(k, others)).sum(axis=1)
        loss[k, others] = loss[others, k] = together - weights[k] * log_volumes[k] - (weights * log_volumes)[others]

    for k in range(len(weights)):
        weigh(k, left[:k])
    while len(left) > size:
        kept, gone = divmod(int(loss.argmin()), len(loss))
        variances[kept] = pooled(kept, gone)
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=weights[[kept, gone]])
        weights[kept] += weights[gone]
        log_volumes[kept] = np.log(variances[kept]).sum()
        loss[gone] = loss[:, gone] = np.inf
        left = left[left != gone]
        weigh(kept, left[left != kept])
    return Mixture(weights[left], means[left], variances[left])
