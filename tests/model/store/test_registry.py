import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from broker import BrokerError, Spectrum, load_model
from broker.model.store.registry import Registry
from broker.model.store.versions import arrays_of
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate

FORMAT_1 = Path(__file__).parent / "format1"


@pytest.fixture
def store(registry, tmp_path):
    return Registry(shutil.copytree(registry, tmp_path / "models"))


@pytest.fixture(scope="module")
def others():
    return [train(simulate(60, seed)) for seed in (1, 2)]


def test_a_stored_model_scores_as_it_did_before_storing(tmp_path, others):
    version, spectra = Registry(tmp_path).add(others[0]), list(simulate(20, seed=3, novelties=4))
    before = [each.model_copy(update={"model_version": version}) for each in others[0].assess(spectra)]
    assert load_model(tmp_path).assess(spectra) == before


def test_later_versions_wait_for_promotion_and_rollback_retraces_it(store, others):
    first, (second, third) = store.current(), map(store.add, others)
    assert (store.versions(), store.current()) == ([first, second, third], first)
    assert [store.promote("v3"), store.promote(second), store.promote("2")] == [third, second, second]
    assert [store.rollback(), store.rollback(), store.current()] == [third, first, first]
    with pytest.raises(BrokerError, match="current before"):
        store.rollback()
    with pytest.raises(BrokerError, match=f"no version ../v9. It has: {first}"):
        store.promote("../v9")


def flip(content):
    return content[: len(content) // 2] + bytes([content[len(content) // 2] ^ 1]) + content[len(content) // 2 + 1 :]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("arrays.npz", lambda content: content[: len(content) // 2]),
        ("arrays.npz", lambda content: b""),
        ("arrays.npz", flip),
        ("arrays.npz", lambda content: content.replace(b",), }", b", , }")),
        ("manifest.json", lambda content: content[:100]),
        ("manifest.json", lambda content: b"[]"),
        ("manifest.json", lambda content: content.replace(b'"alert_rate": 0.01', b'"alert_rate": 0.5')),
    ],
)
def test_a_damaged_version_is_neither_loaded_nor_promoted(store, others, name, damage):
    first, second = store.current(), store.add(others[0])
    path = Path(store.name, second, name)
    path.write_bytes(damage(path.read_bytes()))
    for action in (store.load, store.promote):
        with pytest.raises(BrokerError, match=f"{second} .* is damaged"):
            action(second)
    assert store.load().version == first


def test_a_pickle_is_never_opened(store, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    np.savez(Path(store.name, store.current(), "arrays.npz"), template=np.array([Trap()]))
    with pytest.raises(BrokerError, match="damaged"):
        store.load()
    assert not (tmp_path / "sprung").exists()


def test_a_newer_format_asks_for_an_upgrade(store):
    path = Path(store.name, store.current(), "manifest.json")
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(BrokerError, match="format 99: upgrade"):
        store.load()


@pytest.mark.parametrize("survived", [0, 1])
def test_a_trainer_killed_while_writing_leaves_nothing_visible(store, others, survived):
    first = store.current()
    dying = f"""
import os, signal, sys
from fsspec.implementations.local import LocalFileSystem
from broker.model.store.registry import Registry
moves, move = iter([LocalFileSystem.mv] * {survived}), lambda *_: os.kill(os.getpid(), signal.SIGKILL)
LocalFileSystem.mv = lambda *arguments: next(moves, move)(*arguments)
Registry(sys.argv[1]).add(Registry(sys.argv[1]).load())
"""
    assert subprocess.run([sys.executable, "-c", dying, store.name]).returncode == -9
    assert list(Path(store.name).glob("v2-*/*.part"))
    assert store.versions() == [first]
    assert store.load(store.add(others[0])).manifest.checksum == others[0].manifest.checksum


def test_two_trainers_at_once_both_keep_their_models(store, others):
    with ThreadPoolExecutor(2) as threads:
        added = list(threads.map(lambda model: Registry(store.name).add(model), others))
    assert [store.load(version).manifest.checksum for version in added] == [model.manifest.checksum for model in others]
    assert len(store.versions()) == 3


def test_an_empty_registry_says_to_train(tmp_path):
    with pytest.raises(BrokerError, match="run `novelty-broker train`"):
        load_model(tmp_path / "nothing")


def test_an_unknown_kind_of_address_is_one_plain_error():
    with pytest.raises(BrokerError, match="cannot use the registry s4://bucket"):
        Registry("s4://name:secret@bucket")


def test_a_model_of_format_1_scores_nearly_the_same():
    """Never regenerate these files. Its spectra are now moved by a fitted velocity, so the numbers differ a little."""
    stored = json.loads((FORMAT_1 / "scored.json").read_text())
    found = load_model(FORMAT_1).assess(Spectrum(**case["spectrum"]) for case in stored)
    for case, assessment in zip(stored, found, strict=True):
        for name, value in case["scores"].items():
            assert getattr(assessment, name) == (value if isinstance(value, str) else pytest.approx(value, rel=0.03))
    assert [each.looks_like for each in found] == [None, "unexplained"]


def test_the_p_values_of_a_model_of_format_1_stay_honest():
    found = load_model(FORMAT_1).assess(simulate(1500, seed=11), alert_rate=0)
    assert 0.06 < np.mean([each.p_value <= 0.1 for each in found]) < 0.15


def test_a_model_of_format_1_opens_whole():
    """What format 2 derives from the line list must be what format 1 stored."""
    stored, examiner = np.load(next(FORMAT_1.glob("*/arrays.npz"))), load_model(FORMAT_1).population().misfit.examiner
    derived = {f"misfit.model.split.{name}": array for name, array in examiner.misfit.split._asdict().items()}
    derived |= {f"misfit.statistics.{name}": array for name, array in examiner.zones._asdict().items()}
    kept = {array.tobytes() for array in arrays_of(load_model(FORMAT_1)).values()}
    for name, array in stored.items():
        assert np.array_equal(array, derived[name]) if name in derived else array.tobytes() in kept, name


def test_a_model_of_format_1_can_be_added_to_another_registry(tmp_path):
    Registry(tmp_path).add(load_model(FORMAT_1))
    old, new = (load_model(each).assess(simulate(5))[-1] for each in (FORMAT_1, tmp_path))
    assert (load_model(tmp_path).manifest.format_version, new.p_value) == (3, old.p_value)


def test_a_model_of_format_2_keeps_its_populations_its_searches_and_honest_p_values():
    folder = Path(__file__).parents[1] / "golden"
    stored, model = json.loads(next(folder.glob("*/manifest.json")).read_text("utf-8")), load_model(folder)
    assert stored["format_version"] == 2
    assert {each["name"]: each["search_tests"] for each in stored["populations"]} == {
        name: [test.summary.model_dump() for test in each.misfit.searches] for name, each in model.populations.items()
    }
    found = model.assess(simulate(1000, seed=11), alert_rate=0)
    assert {each.population for each in found} == {"simulated-galaxy"}
    assert 0.05 < np.mean([each.p_value <= 0.1 for each in found]) < 0.15
    assert np.mean([each.p_value <= 0.01 for each in found]) < 0.025
    named = model.assess(simulate(20, seed=12, snr=20, novelties=20, kinds=["supernova"]))
    assert np.mean([each.looks_like == "supernova" for each in named]) >= 0.6
