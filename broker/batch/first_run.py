"""Steps that call every kernel of scoring, since one is compiled only when it is called, and for those types."""

import gc
from collections.abc import Callable, Sequence
from multiprocessing import get_context, parent_process

import numpy as np

from broker import planting
from broker.detect.accounts.contest import Remainder, ranked
from broker.detect.accounts.proposals import Proposer
from broker.detect.misfit.scan import scan_row
from broker.jit import is_compiled
from broker.model.frozen import Model
from broker.model.preview import preview
from broker.model.store.starter import starter_model
from broker.spectra.preprocess import Batch, preprocess

GALAXIES = "sdss-galaxy"  # the starter's population that has every test
MISPLACED = 100  # pixels by which a specimen is moved, so that it has lines to be named


def _examine(model: Model) -> None:
    population, floats, ints = model.population(GALAXIES), np.zeros(1), np.zeros(1, int)
    flux = population.template[None].copy()
    if population.misfit:
        population.misfit.examiner(Batch(flux, np.ones_like(flux), floats, floats, floats, ints, ints, floats))


def _prepare_and_name(model: Model) -> None:
    population = model.population(GALAXIES)
    batch, _ = preprocess(model.specimens()[:1], population.preprocessing)
    population.standard.apply(batch)
    population.fisher.score(batch.flux)
    preview(batch.flux[0], batch.ivar[0], population.template, population.grid, [], 10_000)
    if population.misfit:  # This comes last: it needs the scan, which the examination has cached by now.
        examiner, (flux, ivar) = population.misfit.examiner, np.roll([batch.flux[0], batch.ivar[0]], MISPLACED, axis=-1)
        whole = Remainder(flux, ivar, examiner.misfit, examiner.scan(flux, ivar))
        ranked(Proposer(examiner, flux, whole.scan, 0.0).proposals(population.phenomena.definitions), whole)


def _judge_every_way(model: Model) -> None:
    """Each class as it is, under a supernova, through an unknown instrument and lost in noise, however declared."""
    supernova, rng = planting.held_out_supernovae()[0], np.random.default_rng(0)
    for specimen in model.specimens():
        copies = [planting.with_example(specimen, supernova, strength) for strength in (0, 0.3, 30)]
        copies += [planting.through_instrument(specimen, rng, resolving_power=power) for power in (200, 2000)]
        copies.append(planting.noisier(specimen, 0.1, rng))
        for changes in ({}, {"redshift": None, "spectral_class": None}, {"flux_calibrated": False}):
            model.assess([each.model_copy(update=changes) for each in copies], alert_rate=1)
        model.assess(specimen)


STEPS = _examine, _prepare_and_name, _judge_every_way
"""The first two take longest, and can run side by side. The last compiles whatever they have left."""


def run_steps(steps: Sequence[Callable[[Model], None]] = STEPS) -> None:
    model = starter_model()
    gc.disable()  # Compiling makes millions of objects, and looking for garbage among them is slow.
    try:
        for step in steps:
            step(model)
    finally:
        gc.enable()


def compile_kernels() -> None:
    """After an install or an upgrade, fill the disk cache on two cores. numba itself uses only one."""
    if is_compiled(scan_row) or parent_process():  # A worker may not start processes of its own.
        return
    other = get_context("spawn").Process(target=run_steps, args=(STEPS[1:2],), daemon=True)
    other.start()
    run_steps(STEPS[:1])
    other.join()
    run_steps(STEPS[2:])
