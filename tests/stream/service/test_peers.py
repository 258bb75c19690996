import shutil

import pytest

from broker import BrokerError
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from broker.stream.kafka import Connection
from broker.stream.service.peers import Peers
from tests.rig.kafka import wait_until
from tests.rig.service import drain, send, serving


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    Registry(folder).add(train(simulate(60, seed=5)))
    return folder


@pytest.mark.parametrize("at_the_same_moment", [False, True])
def test_a_newcomer_with_another_registry_refuses_to_start(kafka, registry, foreign, at_the_same_moment, monkeypatch):
    with serving(Connection(kafka.bootstrap, settings={"client.id": "ours"}), registry) as first:
        wait_until(lambda: first.health.ready)
        if at_the_same_moment:  # It finds the group empty before it joins.
            members, answers = Peers._members, [[]]
            monkeypatch.setattr(Peers, "_members", lambda peers: answers.pop() if answers else members(peers))
        with pytest.raises(BrokerError, match=f"with the model {Registry(registry).current()}, which is not in"):
            drain(kafka, foreign)
        send(kafka, simulate(30))
        wait_until(lambda: first.verdicts.total() == 30)


def test_a_copy_of_the_registry_may_join_on_another_version_after_the_first_was_deleted(kafka, registry, tmp_path):
    ours = Registry(shutil.copytree(registry, tmp_path / "ours"))
    old, second, third = ours.current(), ours.add(ours.load()), ours.add(ours.load())
    with serving(kafka, ours.name, registry_interval=0.05) as first:
        wait_until(lambda: first.health.ready)
        ours.promote(second)
        peers = Peers(kafka, f"{kafka.topic_prefix}novelty-broker-serve", ours, str)
        wait_until(lambda: [version for version, _ in peers._members()] == [second])
        shutil.rmtree(tmp_path / "ours" / old)
        drain(kafka, shutil.copytree(ours.name, tmp_path / "copy"), model_version=third)
