import json
import shutil
from itertools import count
from threading import Event

import pytest

from broker.model.store.registry import Registry
from broker.spectra.simulate import simulate
from tests.parts import run
from tests.rig.kafka import read_all, wait_until
from tests.rig.service import Serve, metric, send, serving

SPECTRUM, SERIALS = next(iter(simulate(1))), count()


@pytest.fixture
def folder(registry, tmp_path):
    return shutil.copytree(registry, tmp_path / "registry")


def version_that_scores(kafka):
    name = f"probe-{next(SERIALS)}"
    send(kafka, [SPECTRUM.model_copy(update={"spectrum_id": name})])
    (score,) = wait_until(lambda: [each for each in read_all(kafka, "scores") if each.key().decode() == name])
    return json.loads(score.value())["model_version"]


def test_it_follows_promote_and_rollback_in_an_s3_bucket(kafka, bucket, model):
    first, second = (Registry(bucket).add(model) for _ in range(2))
    with Serve(kafka, bucket, "--registry-interval", 0.1) as serve:
        assert version_that_scores(kafka) == first
        for command, version in [(["promote", second], second), (["rollback"], first)]:
            run("models", *command, "--registry", bucket)
            wait_until(lambda version=version: serve.metric("model_info", version=version))
            assert version_that_scores(kafka) == version


def test_a_pinned_version_serves_whatever_is_current(kafka, folder, model):
    Registry(folder).promote(Registry(folder).add(model))
    with serving(kafka, folder, model_version="v1", registry_interval=0.01):
        assert version_that_scores(kafka) == model.version != Registry(folder).current()


def test_a_damaged_version_is_refused_and_the_old_one_keeps_serving(kafka, folder, model, caplog):
    second = Registry(folder).add(model)
    arrays = folder / second / "arrays.npz"
    whole = arrays.read_bytes()
    with serving(kafka, folder, registry_interval=0.1) as service:
        wait_until(lambda: service.health.ready)
        arrays.write_bytes(whole[:-100])
        (folder / "draft").write_text(json.dumps([model.version, second]))
        (folder / "draft").rename(folder / "promoted.json")
        wait_until(lambda: metric(service, "model_load_failures_total") >= 2)
        assert metric(service, "model_stale") == 1
        assert version_that_scores(kafka) == model.version
        assert caplog.text.count("is damaged") == 1

        arrays.write_bytes(whole)
        wait_until(lambda: metric(service, "model_stale") == 0)
        assert version_that_scores(kafka) == second


def test_a_lost_record_of_promotions_keeps_the_model_serving_until_promote_repairs_it(kafka, folder, model):
    second = Registry(folder).promote(Registry(folder).add(model))
    with serving(kafka, folder, registry_interval=0.05) as service:
        wait_until(lambda: service.health.ready)
        for lose in (lambda file: file.write_text("["), lambda file: file.unlink()):
            lose(folder / "promoted.json")
            failures = metric(service, "model_load_failures_total")
            wait_until(lambda before=failures: metric(service, "model_load_failures_total") > before + 1)
            assert (metric(service, "model_stale"), version_that_scores(kafka)) == (1, second)
        Registry(folder).promote(second)
        wait_until(lambda: metric(service, "model_stale") == 0)


def test_a_registry_that_hangs_stalls_neither_scoring_nor_stopping(kafka, registry, model, monkeypatch):
    hanging, released = Event(), Event()
    with serving(kafka, registry, registry_interval=0.01) as service:
        wait_until(lambda: service.health.ready)
        monkeypatch.setattr(Registry, "current", lambda _: hanging.set() or (released.wait() and model.version))
        wait_until(hanging.is_set)
        assert version_that_scores(kafka) == model.version
    released.set()


def test_without_a_model_it_says_so_and_exits(kafka, tmp_path):
    result = run("serve", "--registry", tmp_path, "--metrics-port", 0, check=False)
    assert result.returncode == 1
    assert "there is no model" in result.stderr
