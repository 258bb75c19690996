"""The sample of training spectra with which `watch` compares the stream."""

from collections.abc import Mapping

import numpy as np

from broker.detect.examination import Examiner
from broker.detect.fisher.scores import FisherModel
from broker.detect.groups.sample import Sample
from broker.model.training.training_set import TrainingSet
from broker.records.embedding import TYPE
from broker.support.arrays import Ints

MOST_REFERENCE = 10_000  # a window much longer than the reference cannot be told from it


def reference_sample(
    spectra: TrainingSet, folds: Ints, held_out: Mapping[int, Examiner], final: Examiner, fisher: FisherModel, seed: int
) -> Sample:
    """One spectrum of each object, as it would look to a model that had never seen it.

    A basis fits its own training spectra too well, so residuals come from the fit that held each fold out.
    Coefficients mean something in one basis only, so they come from the final one.
    """
    firsts = np.unique(spectra.column("object"), return_index=True)[1]
    usable = np.random.default_rng(seed).permutation(firsts[np.isin(folds[firsts], list(held_out))])
    chosen = np.isin(np.arange(len(spectra)), usable[:MOST_REFERENCE])
    parts = []
    for fold, examine in held_out.items():
        for batch in spectra.where(chosen & (folds == fold)).batches():
            found = examine(batch)
            if examine is not final:
                found.embedding[:, TYPE] = final(batch).embedding[:, TYPE]
            residual = found.residual_pixel.astype(np.float32), found.residual_strength
            cluster = fisher.score(batch.flux).cluster
            conditions = batch.redshift, batch.snr, batch.coverage
            parts.append(Sample(found.embedding, *residual, *conditions, cluster, batch.faults))
    return Sample.join(parts)
