"""What populations, searches and names cost, in process and on one thread."""

import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import Figure, cpu_seconds, galaxies
from broker import read_spectra
from broker.demo.cast import REAL
from broker.detect.phenomena.definitions import PROVIDED
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from tests.parts import SHARED
from tests.rig import changes
from tests.rig.groups import changed
from tests.rig.kafka import Cluster, wait_until
from tests.rig.service import Serve, send

EACH = 200  # spectra of a population


def in_turn(*works, rounds=9):
    """The median CPU seconds of each, from rounds in turn."""
    return np.median([[cpu_seconds(work, repeats=1) for work in works] for _ in range(rounds)], axis=0)


def measure() -> Iterator[Figure]:
    others = [list(read_spectra(SHARED / folder)) for folder in ("data/stars/ordinary", "data/quasars/spectra")]
    kinds = [galaxies()[:EACH], galaxies()[EACH : 2 * EACH], *(each[:EACH] for each in others)]
    ten = [changed(kinds[n % 4], survey=f"survey{n}", object_id=None) for n in range(10)]
    # Otherwise they would be taken for duplicates.
    ten = [[changes.times(each, 1 + n / 7) for each in population] for n, population in enumerate(ten)]
    model = train(each for population in ten for each in population)
    with threadpool_limits(1):
        yield from costs(model, [each for population in ten[:5] for each in population])
    with tempfile.TemporaryDirectory() as registry, Cluster() as cluster:
        Registry(registry).add(model)
        kafka, stream = cluster.fresh_topics(12), [each for row in zip(*ten, strict=True) for each in row] * 5
        send(kafka, stream)
        with Serve(kafka, registry, "--alert-rate", 0.05) as serve:
            wait_until(lambda: serve.metric("inputs_total") == len(stream))
            megabytes = serve.metric("process_resident_memory_bytes") / 1e6
    yield Figure(f"serve with {len(model.populations)} populations, memory", megabytes, "MB")


def costs(model, in_order):
    rng = np.random.default_rng(0)
    mixed = [in_order[n] for n in rng.permutation(len(in_order))]
    times = in_turn(*(partial(model.assess, each, 0) for each in (mixed, in_order))) / len(mixed) * 1e6
    yield Figure("five populations mixed, per spectrum, against the same sorted", times[0], "µs", times[1])

    unsearched = Recipe(phenomena=[each.model_copy(update={"share": 0, "weight": 0}) for each in PROVIDED])
    searching, plain = (train(galaxies()[::2], recipe) for recipe in (Recipe(), unsearched))
    hosts = galaxies()[1::2][:500]
    times = in_turn(*(partial(each.assess, hosts, 0) for each in (searching, plain))) / len(hosts) * 1e6
    yield Figure("an ordinary galaxy, against no searches", times[0], "µs", times[1])

    odd = [changes.NOVELTIES[n % len(changes.NOVELTIES)](host, rng) for n, host in enumerate(hosts[:100])]
    alerts = sum(each.verdict == "novel" for each in searching.assess(odd))
    named, unnamed = in_turn(partial(searching.assess, odd), partial(searching.assess, odd, 0), rounds=3)
    yield Figure("naming and explaining one alert", (named - unnamed) / alerts * 1e3, "ms")

    bare = changed(hosts[:20], redshift=None, spectral_class=None)
    for what, spectra in ("a transient", list(read_spectra(REAL / "transient.txt")) * 20), ("an ordinary galaxy", bare):
        yield Figure(f"{what} with no redshift", cpu_seconds(partial(searching.assess, spectra)) / 20 * 1e3, "ms")
