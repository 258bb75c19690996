import numpy as np
import pytest

from broker.model.recipe import Recipe
from broker.model.training import folds, misfit
from broker.model.training.folds import MOST_FITTED, NEARLY_AS_GOOD, SPARE, kept_from_the_mixture, misfit_folds
from broker.model.training.trainer import train
from broker.model.training.training_set import NOTES, Part, TrainingSet
from broker.spectra.simulate import simulate


def seen_twice(objects):
    notes = np.zeros(2 * objects, NOTES)
    notes["object"] = np.tile(np.arange(objects), 2)
    return TrainingSet((Part(None, notes),), Recipe().preprocessing)


@pytest.mark.parametrize(("objects", "more_fits"), [(50, 5), (2400, 5), (3000, 3), (4501, 2), (6500, 1), (90_000, 1)])
def test_larger_sets_need_fewer_fits_and_each_fit_has_enough_objects(objects, more_fits):
    first, second = np.split(misfit_folds(seen_twice(objects), 0), 2)
    np.testing.assert_array_equal(first, second)
    assert set(first) - {SPARE} == set(range(more_fits))
    assert (first != SPARE).sum() == min(objects, MOST_FITTED)
    assert min((first != fold).sum() for fold in set(first)) >= min(0.8 * objects, NEARLY_AS_GOOD)


def test_the_mixture_is_kept_from_a_fifth_of_the_objects():
    first, second = np.split(kept_from_the_mixture(seen_twice(1000), 0), 2)
    np.testing.assert_array_equal(first, second)
    assert first.sum() == 200


def test_with_spare_objects_every_spectrum_is_judged_by_a_fit_that_has_not_seen_it(monkeypatch):
    monkeypatch.setattr(folds, "MOST_FITTED", 100)
    monkeypatch.setattr(folds, "NEARLY_AS_GOOD", 50)
    learnt_from, judged, learn, examine = {}, [], misfit.learn_misfit, misfit._with_copies

    def learning(batch, *rest):
        fitted = learn(batch, *rest)
        learnt_from[id(fitted)] = fitted, set(batch.redshift)  # No two simulated objects share a redshift.
        return fitted

    def examining(examiner, spectra, *rest):
        judged.extend(set(spectra.whole().redshift) - learnt_from[id(examiner.misfit)][1])
        return examine(examiner, spectra, *rest)

    monkeypatch.setattr(misfit, "learn_misfit", learning)
    monkeypatch.setattr(misfit, "_with_copies", examining)
    summary = train(simulate(250, seed=1)).population().summary
    assert len(learnt_from) == 3  # The first only finds the suspects.
    assert set().union(*(redshifts for _, redshifts in learnt_from.values())) <= set(judged)
    assert len(judged) == summary.calibration.spectra + summary.calibration.oddities == summary.training.spectra
