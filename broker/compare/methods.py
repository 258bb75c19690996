"""The detectors that the paper compares itself with. Each learns from a sample and returns a function that scores rows.

Higher is stranger. The paper gives no settings, so these are scikit-learn's defaults unless a reason is given.
"""

from collections.abc import Callable

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from broker.support.arrays import Floats

Scorer = Callable[[Floats], Floats]

NEIGHBOURS = 5
# Enough for ordinary galaxies. With many more, the oddities get components of their own and are reconstructed well.
PCA_COMPONENTS = 20
# Rows that one tree of the random forest learns from, which bounds its time.
TREE_ROWS = 4000


def local_outlier_factor(sample: Floats, seed: int) -> Scorer:
    """How much sparser a row's surroundings are than its neighbours' are."""
    factor = LocalOutlierFactor(novelty=True).fit(sample)
    return lambda X: -(factor.negative_outlier_factor_ if X is sample else factor.score_samples(X))


def nearest_neighbours(sample: Floats, seed: int) -> Scorer:
    """The distance to the fifth nearest row other than itself."""
    index = NearestNeighbors(n_neighbors=NEIGHBOURS + 1).fit(sample)

    def score(X: Floats) -> Floats:
        distances, nearest = index.kneighbors(X)
        found_itself = (sample[nearest[:, 0]] == X).all(axis=1)
        return np.asarray(np.where(found_itself, distances[:, -1], distances[:, -2]))

    return score


def isolation_forest(sample: Floats, seed: int) -> Scorer:
    """How few random cuts set a row apart."""
    forest = IsolationForest(random_state=seed).fit(sample)
    return lambda X: -forest.score_samples(X)


def unsupervised_forest(sample: Floats, seed: int) -> Scorer:
    """The mean distance to the sample, in a forest that tells real rows from rows whose columns were shuffled.

    Two rows are alike in the share of trees that put them in one leaf and call it real. Averaged over the sample,
    that is the mean size of a row's real leaves, so no matrix of pairs is needed.
    """
    both = np.concatenate([sample, np.random.default_rng(seed).permuted(sample, axis=0)])
    forest = RandomForestClassifier(max_samples=min(len(both), TREE_ROWS), random_state=seed)
    forest.fit(both, np.arange(len(both)) < len(sample))
    shares = [
        np.bincount(leaves, minlength=tree.tree_.node_count) / len(sample) * tree.tree_.value[:, 0].argmax(axis=1)
        for tree, leaves in zip(forest, forest.apply(sample).T, strict=True)
    ]
    return lambda X: 1 - np.mean([share[leaves] for share, leaves in zip(shares, forest.apply(X).T, strict=True)], 0)


def pca_reconstruction(sample: Floats, seed: int) -> Scorer:
    """The squared error that the leading principal components leave."""
    pca = PCA(min(PCA_COMPONENTS, *sample.shape), svd_solver="randomized", random_state=seed).fit(sample)
    return lambda X: np.square(X - pca.inverse_transform(pca.transform(X))).sum(axis=1)
