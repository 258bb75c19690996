import errno

import numpy as np
import pytest

from broker import BrokerError
from broker.model.recipe import Recipe
from broker.model.training.cache import cached_shard
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.walk import find_files, split
from broker.spectra.simulate import simulate
from tests.rig.files import write_specs


@pytest.fixture
def make(tmp_path):
    write_specs(tmp_path / "spectra", simulate(5))
    (tmp_path / "cache").mkdir()
    (chunk,) = split(find_files([tmp_path / "spectra"]), ReadOptions())
    return lambda: cached_shard(tmp_path / "cache", Recipe(), chunk)


@pytest.mark.parametrize("name", ["flux.npy", "rows.npy", "shard.json"])
@pytest.mark.parametrize(
    "damage", [lambda content: content[: len(content) // 2], lambda content: bytes(len(content)), None]
)
def test_a_damaged_shard_is_made_again(make, name, damage):
    path = make().folder / name
    whole = path.read_bytes()
    path.write_bytes(damage(whole)) if damage else path.unlink()
    shard = make()
    assert len(shard.read("rows")) == 5
    assert name == "shard.json" or path.read_bytes() == whole


def test_a_full_disk_is_named_and_leaves_nothing(make, tmp_path, monkeypatch):
    def full(path, _):
        path.write_bytes(b"part")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "save", full)
    with pytest.raises(BrokerError, match=r"cannot write .*\.npy \(No space left"):
        make()
    assert list((tmp_path / "cache").iterdir()) == []
