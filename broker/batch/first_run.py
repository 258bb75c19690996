"""After an install or an upgrade, compile the kernels of scoring on two cores. numba itself uses only one."""

import gc
from collections.abc import Callable
from multiprocessing import get_context, parent_process

import numpy as np

from broker.detect.accounts.contest import Remainder, ranked
from broker.detect.accounts.proposals import Proposer
from broker.detect.misfit.scan import scan_row
from broker.jit import is_compiled
from broker.model.frozen import Model
from broker.model.preview import preview
from broker.spectra.preprocess import Batch, preprocess

MISPLACED = 100  # pixels by which a specimen is moved, so that it has lines to be named


def compile_kernels(load_model: Callable[[], Model]) -> None:
    """This process compiles the examination, which takes longest. Another puts the other steps in the disk cache."""
    if is_compiled(scan_row) or parent_process():  # A worker may not start processes of its own.
        return
    population = next(iter(load_model().populations.values()))
    if not population.misfit:
        return
    other = get_context("spawn").Process(target=_run_other_steps, args=(load_model,), daemon=True)
    other.start()
    flux, floats, ints = population.template[None].copy(), np.zeros(1), np.zeros(1, int)
    gc.disable()  # Compiling makes millions of objects, and looking for garbage among them is slow.
    try:
        population.misfit.examiner(Batch(flux, np.ones_like(flux), floats, floats, floats, ints, ints, floats))
    finally:
        gc.enable()
    other.join()


def _run_other_steps(load_model: Callable[[], Model]) -> None:
    gc.disable()
    model = load_model()
    population = next(iter(model.populations.values()))
    batch, _ = preprocess(model.specimens()[:1], population.preprocessing)
    population.standard.apply(batch)
    population.fisher.score(batch.flux)
    preview(batch.flux[0], batch.ivar[0], population.template, population.grid, [], 10_000)
    if (
        population.misfit
    ):  # The steps of an alert come last: they need the scan, which the first process has cached by now.
        examiner, (flux, ivar) = population.misfit.examiner, np.roll([batch.flux[0], batch.ivar[0]], MISPLACED, axis=-1)
        whole = Remainder(flux, ivar, examiner.misfit, examiner.scan(flux, ivar))
        ranked(Proposer(examiner, flux, whole.scan, 0.0).proposals(population.phenomena.definitions), whole)
