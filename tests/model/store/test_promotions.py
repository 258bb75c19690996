import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from fsspec.implementations.local import LocalFileSystem

from broker import BrokerError
from broker.model.store.files import Folder
from broker.model.store.promotions import Promotions
from broker.model.store.registry import Registry


@pytest.fixture
def three(model, tmp_path):
    """A registry of three versions, each promoted in turn."""
    store = Registry(tmp_path)
    return store, [store.promote(store.add(model)) for _ in range(3)]


@pytest.mark.parametrize("content", [None, "", "[]", '["v1', '{"a": 1}'])
def test_a_lost_record_makes_no_version_current_until_promote_repairs_it(three, tmp_path, model, content):
    store, versions = three
    file = tmp_path / "promoted.json"
    file.unlink() if content is None else file.write_text(content)
    store.add(model)
    for action in (store.current, store.load, store.rollback):
        with pytest.raises(BrokerError, match=f"models promote` with one of {versions[0]}"):
            action()
    assert store.promote("v3") == store.current() == versions[2]


def test_a_first_version_stays_current_though_its_trainer_died_before_saying_so(model, tmp_path):
    store = Registry(tmp_path)
    first = store.add(model)
    (tmp_path / "promoted.json").unlink()
    assert store.current() == first
    store.add(model)
    assert store.current() == first


def test_rollback_gets_past_a_deleted_version(three, tmp_path):
    store, (first, second, _) = three
    shutil.rmtree(tmp_path / second)
    assert store.rollback() == store.current() == first


@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_promotions_at_once_lose_none(place, request):
    folder, names = Folder(request.getfixturevalue(place)), [f"v{n}" for n in range(8)]
    with ThreadPoolExecutor(len(names)) as threads:
        list(threads.map(Promotions(folder, list).promote, names))
    assert sorted(json.loads(folder.read("promoted.json"))) == names
    assert folder.entries() == ["promoted.json"]


def test_the_lock_of_a_dead_process_is_broken(three, tmp_path, monkeypatch):
    monkeypatch.setattr("broker.model.store.files.ABANDONED_SECONDS", 0.1)
    (tmp_path / "promoted.lock").write_text("dead")
    store, versions = three
    assert store.rollback() == versions[1]


def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, monkeypatch):
    def fill(_, path, content):
        (tmp_path / path).write_bytes(content[:1])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(LocalFileSystem, "pipe_file", fill)
    with pytest.raises(BrokerError, match=r"cannot write arrays\.npz in .*No space left"):
        Folder(tmp_path).write("arrays.npz", b"numbers")
    assert not list(tmp_path.iterdir())
