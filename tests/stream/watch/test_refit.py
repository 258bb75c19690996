"""`train` and `models compare` on the stream."""

import json
import shutil
import time
from datetime import UTC, datetime
from itertools import islice

import numpy as np
import pytest

from broker import read_spectra
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.census import take_census
from broker.records.wire import encode
from broker.spectra.simulate import simulate
from broker.stream.kafka.history import TopicRange
from broker.stream.watch.refit import topic_shards
from tests.parts import run
from tests.rig.files import write_specs
from tests.rig.groups import changed, ids, line, scaled_arm, shuffled, with_flux
from tests.rig.kafka import produce
from tests.rig.service import drain, send

HOUR_MS = 3_600_000


def select(shards, recipe):
    census = take_census(shards, recipe)
    return census.populations[0].spectra, census.left_out


def family(count, seed):
    """Supernova hosts, from many exposures."""
    return changed(simulate(count, seed, novelties=count, kinds=["supernova"]), exposure_id=None)


@pytest.fixture
def models(registry, tmp_path):
    return shutil.copytree(registry, tmp_path / "models")


def test_a_refit_gives_a_new_family_its_own_component_and_still_alerts_on_it(kafka, models):
    send(kafka, shuffled([*simulate(900, seed=31), *family(60, 32)]))
    drain(kafka, models)
    run("train", "--since", "1h", "--registry", models, "--components", 20)
    fresh, ordinary = family(60, 33), list(simulate(1000, seed=34))

    def in_own_component(model):
        usual = np.bincount(
            [each.cluster for each in model.assess(ordinary)], minlength=model.population().summary.components
        )
        ours = np.bincount(
            [each.cluster for each in model.assess(fresh)], minlength=model.population().summary.components
        )
        return ours[usual <= 0.2 * ours].sum() / len(fresh)

    old, new = map(Registry(models).load, ["v1", "v2"])
    assert in_own_component(old) < 0.5 < in_own_component(new)
    assert np.mean([each.verdict == "novel" for each in new.assess(fresh)]) > 0.9
    assert np.mean([each.verdict == "novel" for each in new.assess(ordinary)]) < 0.03

    report = json.loads(run("models", "compare", "--since", "1h", "--registry", models, "--json").stdout)
    assert (report["spectra"], report["old"]["version"], report["new"]["version"]) == (960, old.version, new.version)
    assert report["alert_in_both"] >= 55


@pytest.mark.parametrize("served", [True, False])
def test_what_is_left_out_and_what_is_marked(kafka, models, model, tmp_path, served):
    ordinary, strange = list(simulate(600, seed=35)), family(3, 36)
    weak = changed((line(5420, 2.7)(each, None) for each in simulate(40, seed=37)), exposure_id=None)
    storm = [scaled_arm(5950)(each, None) for each in simulate(100, seed=38)]
    again = [
        with_flux(each, each.flux + 1).model_copy(update={"spectrum_id": f"again{n}"})
        for n, each in enumerate(ordinary[:5])
    ]
    send(kafka, shuffled(ordinary + weak + strange) + storm + changed(simulate(7, seed=40), purpose="test") + again)
    produce(kafka, "spectra", [b"no spectrum"])
    if served:
        drain(kafka, models)
    shards = topic_shards(TopicRange(kafka), Registry(models), Recipe(), tmp_path)
    spectra, left_out = select(shards, Recipe())
    alerted = set(spectra.column("spectrum_id")[spectra.column("alerted")])
    assert (left_out["marked test"], left_out["repeat"], left_out.total() + len(spectra)) == (7, 5, 756)
    assert ids(storm).isdisjoint(spectra.column("spectrum_id"))
    assert ids(strange) <= alerted
    assert len(alerted & ids(weak)) > 8 + sum(each.verdict == "novel" for each in model.assess(weak))
    assert len(alerted & ids(ordinary)) < 25


def test_an_object_that_was_of_no_use_at_first_counts_when_it_is_observed_again(kafka, tmp_path):
    galaxies = list(simulate(60, seed=42))
    first = changed(galaxies[:4], redshift_warning=4) + changed(galaxies[4:7], redshift=None)
    send(kafka, first + galaxies)
    spectra, left_out = select(
        topic_shards(TopicRange(kafka), Registry(tmp_path / "none"), Recipe(), tmp_path), Recipe()
    )
    assert (len(spectra), left_out) == (60, {"redshift warning": 4, "bad_redshift": 3})


def test_a_time_range_alone_or_with_files(kafka, tmp_path):
    now, galaxies = int(time.time() * 1000), changed(simulate(260, seed=41), survey="SDSS")
    for hours, some in (5, galaxies[:30]), (3, galaxies[30:130]), (1, galaxies[130:200]):
        produce(kafka, "spectra", map(encode, some), timestamp=now - hours * HOUR_MS)
    (tmp_path / "files").mkdir()
    write_specs(tmp_path / "files", galaxies[200:])
    also_a_file = islice(read_spectra(tmp_path / "files"), 5)
    produce(kafka, "spectra", map(encode, also_a_file), timestamp=now - 3 * HOUR_MS)
    until = datetime.fromtimestamp((now - 2 * HOUR_MS) / 1000, UTC).isoformat()
    for n, (options, count) in enumerate([([], 105), ([tmp_path / "files"], 160)]):
        run("train", *options, "--since", "4h", "--until", until, "--registry", tmp_path / str(n))
        assert Registry(tmp_path / str(n)).load().population().summary.training.spectra == count
    run("train", tmp_path / "files", "--registry", tmp_path / "alone")
    assert Registry(tmp_path / "alone").load().population().summary.training.spectra == 60


def test_nothing_to_train_on_is_said_plainly(kafka, tmp_path):
    def complaint(*options, **variables):
        return run("train", "--registry", tmp_path, *options, check=False, env=variables).stderr

    assert "holds no spectra from that time" in complaint("--since", "1h")
    assert "--since must be earlier" in complaint("--since", "1h", "--until", "2h")
    assert "need --bootstrap" in complaint("--since", "1h", NOVELTY_BROKER_BOOTSTRAP="")
    assert "give spectrum files" in complaint(NOVELTY_BROKER_BOOTSTRAP="")
