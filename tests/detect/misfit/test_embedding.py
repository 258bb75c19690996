import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.detect.misfit.embedding import SAME_FEATURE, _first_and_others, embed
from broker.jit.searches import place_of_strongest
from broker.records.embedding import PEAKS, PROFILE, PROFILE_BINS, SIZE
from broker.spectra.preprocess import preprocess
from broker.spectra.simulate import simulate
from tests.rig.groups import line


@given(st.integers(0, 999), st.integers(30, 400))
def test_peaks_are_the_strongest_separate_features(seed, size):
    row = np.random.default_rng(seed).standard_normal(size).astype(np.float32)
    first = abs(row).argmax()
    second = np.where(abs(np.arange(size) - first) > SAME_FEATURE, abs(row), 0).argmax()
    found, others = _first_and_others(row)
    assert (found, place_of_strongest(others), others[second]) == (first, second, row[second])


def test_a_score_record_says_where_the_residuals_are(model):
    (galaxy,) = simulate(1, redshift=0.02, snr=20)
    (record,) = model.assess([line(5400, 12)(line(6100, 8)(line(4600, 2, 2000)(galaxy, None), None), None)])
    (second, _, broad), strengths = np.reshape(record.embedding[PEAKS], (3, 2)).T
    grid = model.population().grid
    assert len(record.embedding) == SIZE
    assert (record.residual_wavelength, *grid.wavelength([second])) == pytest.approx((5400, 6100), abs=4)
    assert record.residual_strength > strengths[0] > 0
    assert grid.wavelength(broad) == pytest.approx(4600, abs=40)


def test_the_reference_is_as_far_from_the_model_as_unseen_galaxies_are(survey):
    reference = survey.model.population().reference.embedding
    unseen = np.array([record.embedding for record in survey.records if record.embedding])
    assert abs(reference[:, PROFILE]).mean() == pytest.approx(abs(unseen[:, PROFILE]).mean(), rel=0.05)


def test_an_embedding_does_not_depend_on_where_its_arrays_lie_in_memory(model):
    """The compiler chooses between two copies of a loop by whether its output lies just past its input."""
    population, bins = model.population(), 100 * PROFILE_BINS
    row = preprocess(list(simulate(1)), population.preprocessing)[0].scale_to(population.template)
    memory = np.random.default_rng(0).standard_normal(4 * bins, np.float32)
    scan = population.misfit.examiner.scan(row.flux[0], row.ivar[0])._replace(broad=memory[:bins])
    memory[bins:] = 0
    adjacent, apart = memory[2 * bins - SIZE : 2 * bins], memory[-SIZE:]
    for embedding in (adjacent, apart):
        embed(scan, embedding)
    assert adjacent[PROFILE].all()
    assert adjacent.tobytes() == apart.tobytes()
