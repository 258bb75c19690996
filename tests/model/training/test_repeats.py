"""The calibration of changes that training stores."""

from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from broker.stream.track.tracker import judge_of
from tests.rig.epochs import edited, visits


def test_each_repeated_object_gives_one_pair_and_track_uses_the_result(tmp_path):
    objects = visits(70, seed=5)
    firsts, seconds = ([visit(day) for visit in objects] for day in (1, 2))
    redone = [edited(each, spectrum_id=f"redone-{each.spectrum_id}") for each in firsts[60:]]
    spectra = [*firsts, *simulate(300, seed=6), *seconds[:60], objects[0](3), *redone]
    helium = {"name": "helium", "lines": [("He II", 4687)], "one_line_is_enough": True, "share": 0}
    Registry(tmp_path).add(train(spectra, Recipe(rare_share=1, phenomena=[helium])))
    judge = judge_of(Registry(tmp_path).load(), None)
    assert "helium" in {each.phenomenon.name for each in judge.shapes}
    calibration = judge.calibration
    assert calibration.pairs == {"GALAXY": 60}
    assert calibration.tails.keys() == {"GALAXY"}
