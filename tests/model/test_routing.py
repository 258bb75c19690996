import pickle

import numpy as np
import pytest

from broker import BrokerError, load_model
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.spectra.classes import class_name
from broker.spectra.simulate import simulate
from tests.rig.groups import changed
from tests.rig.real import unseen

CLASSES = {"GALAXY": "simulated-galaxy", "QSO": "simulated-quasar", "STAR": "simulated-star"}


def some(spectral_class, count, seed, /, **fields):
    return changed(simulate(count, seed, spectral_class=spectral_class), **fields)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    spectra = [each for name in CLASSES for each in some(name, 200, 1)]
    spectra += some("GALAXY", 80, 2, survey="DESI") + some("GALAXY", 1, 3, survey="LAMOST")
    folder = tmp_path_factory.mktemp("mixed")
    Registry(folder).add(train(spectra))
    return load_model(folder)


def test_each_population_is_found_and_gets_a_grid_from_its_data(mixed):
    assert set(mixed.populations) == {*CLASSES.values(), "desi-galaxy"}
    grids = {name: population.grid.extent[:2] for name, population in mixed.populations.items()}
    assert grids["simulated-galaxy"] == pytest.approx((3700, 8000), abs=3)
    assert grids["simulated-star"] == pytest.approx((3802, 9200), abs=10)
    assert grids["simulated-quasar"][0] < 1216 < 2799 < grids["simulated-quasar"][1]
    assert [tuple(dict(each).values()) for each in mixed.manifest.without_a_model] == [("lamost-galaxy", 1, 19)]


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("GALAXY", ["galaxy", "LRG", "BGS_BRIGHT", "elg", None, "Unknown"]),
        ("QSO", ["quasar", "AGN", None]),
        ("STAR", ["star ", None]),
    ],
)
def test_a_class_in_any_spelling_or_none_finds_its_population(mixed, name, spellings):
    for spelling in spellings:
        found = mixed.assess(some(name, 30, 5, spectral_class=spelling))
        assert {each.population for each in found} == {CLASSES[name]}
        assert np.mean([each.verdict == "normal" for each in found]) >= 0.85


def test_a_spectrum_with_no_class_at_redshift_zero_goes_where_it_fits(real):
    near = [
        s.model_copy(update={"wavelength": s.wavelength * 1.001 / (1 + s.redshift), "redshift": 0.001})
        for s in unseen("galaxy", 30)
    ]
    for spectra, name in ((near, "GALAXY"), (unseen("star", 30), "STAR")):
        found = real.assess(changed(spectra, spectral_class=None))
        assert np.mean([each.judged_as == name for each in found]) >= 0.9


def test_a_survey_has_its_own_model_and_one_stray_spectrum_makes_none_familiar(mixed):
    desi, lamost = mixed.assess(some("GALAXY", 1, 7, survey="desi_main") + some("GALAXY", 1, 7, survey="LAMOST"))
    assert (desi.population, desi.verdict) == ("desi-galaxy", "normal")
    assert (lamost.population, "unfamiliar_survey" in lamost.flags) == ("any-galaxy", True)


def test_a_mixed_batch_is_judged_as_its_spectra_are_alone(mixed):
    spectra = [each for name in CLASSES for each in simulate(100, 8, novelties=4, spectral_class=name)]
    spectra = [spectra[n] for n in np.random.default_rng(0).permutation(len(spectra))]
    together = [each.model_dump_json() for each in mixed.assess(spectra)]
    assert [n for n, each in enumerate(spectra) if mixed.assess([each])[0].model_dump_json() != together[n]] == []


def test_each_specimen_can_raise_an_alert_in_its_own_population(mixed):
    found = mixed.assess(mixed.specimens(), alert_rate=1)
    assert [(each.population, each.verdict) for each in found] == [(name, "novel") for name in mixed.populations]


def test_a_wide_range_of_redshifts_is_split_when_there_are_spectra_enough(monkeypatch):
    monkeypatch.setattr("broker.model.training.census.ENOUGH_TO_SPLIT", 60)
    monkeypatch.setattr("broker.model.training.census.ENOUGH_ALONE", 0)
    near, far = (
        [next(simulate(1, seed + n, redshift=z)) for n, z in enumerate(np.linspace(*span, 80))]
        for seed, span in ((0, (0.02, 0.2)), (100, (0.6, 0.8)))
    )
    model = train(near + far)
    assert len(model.populations) == 2
    low, high = (model.population(each.population) for each in model.assess([near[40], far[40]]))
    assert low.grid.first == 3700
    assert high.grid.first < 2500 < high.grid.last < 6000


def test_a_recipe_can_name_its_populations_and_their_grids():
    recipe = Recipe(
        populations=[{"class": "lrg", "name": "red", "redshifts": (0.05, 1), "grid": {"first": 4000, "last": 6000}}]
    )
    model = train(some("GALAXY", 150, 1) + some("STAR", 60, 1), recipe)
    assert model.population("red").grid.extent[:2] == pytest.approx((4000, 6000), abs=2)
    assert set(model.manifest.training.left_out) == {"not GALAXY", "in none of the recipe's populations"}


def test_too_few_of_every_kind_is_refused_with_the_counts():
    with pytest.raises(BrokerError, match=r"at least 20 objects.* 19 simulated-galaxy, 12 simulated-star"):
        train(some("GALAXY", 19, 1) + some("STAR", 12, 1))


def test_a_stored_recipe_is_the_one_that_was_given(mixed):
    assert mixed.manifest.recipe == Recipe()


def test_a_model_that_has_scored_can_be_sent_to_another_process(mixed):
    spectra = list(simulate(4, 9, novelties=2))
    found = mixed.assess(spectra)
    assert [each.p_value for each in pickle.loads(pickle.dumps(mixed)).assess(spectra)] == [
        each.p_value for each in found
    ]


def test_a_listed_population_with_no_spectra_is_named():
    model = train(some("GALAXY", 60, 1), Recipe(populations=[{"class": "galaxy"}, {"class": "star", "name": "halo"}]))
    assert [(each.name, each.more_needed) for each in model.manifest.without_a_model] == [("halo", 50)]


def test_the_word_that_says_most_decides_a_class():
    spellings = ["dwarf galaxy", "star burst", "Star-forming", "BL Lac", "Seyfert 1", "white dwarf", "MWS_ANY", "sky"]
    assert list(map(class_name, spellings)) == ["GALAXY"] * 3 + ["QSO"] * 2 + ["STAR"] * 2 + ["SKY"]
