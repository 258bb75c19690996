"""`python -m broker.image.warm FOLDER` compiles the kernels that go into an image."""

import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from broker.image.kernels import PORTABLE, VECTORISED, numba_settings

GALAXIES = 600
ALONE = 20
"""Scored one at a time, because to numba a strided array of one element has another type."""


def exercise() -> None:
    """Train and score, since a kernel is compiled only when it is called, for the types that it is called with."""
    from broker.batch.first_run import run_steps
    from broker.detect.changes.compact import compact
    from broker.detect.changes.warm import warm_up
    from broker.model.store.registry import Registry
    from broker.model.training.trainer import train
    from broker.records.wire import decode, encode
    from broker.spectra.simulate import simulate

    run_steps()
    with TemporaryDirectory() as folder:
        registry = Registry(folder)
        model = registry.load(registry.add(train(simulate(GALAXIES))))
    spectra = list(simulate(GALAXIES, seed=1, novelties=GALAXIES // 10))
    model.assess(spectra)
    for spectrum in spectra[:ALONE]:
        model.assess([spectrum])
    model.assess(decode(encode(spectrum)) for spectrum in spectra)
    compact(decode(encode(spectra[0])))
    warm_up()


def signatures() -> dict[tuple[str, str], list[Any]]:
    """The argument types for which each kernel has been compiled, by module and name."""
    from broker.jit import Kernel

    modules = [module for name, module in sys.modules.items() if name.startswith("broker.")]
    kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Kernel)]
    return {(each.function.__module__, each.function.__name__): each.dispatcher.signatures for each in kernels}


def compile_only(wanted: dict[tuple[str, str], list[Any]]) -> None:
    """Nothing is called, so the builder need not be able to run the target, as an emulated one often is not."""
    for (module, name), types in wanted.items():
        for signature in types:
            getattr(import_module(module), name).dispatcher.compile(signature)


def main(folder: Path) -> None:
    os.environ.update(numba_settings(PORTABLE, folder / PORTABLE))
    exercise()
    if platform.machine() == "x86_64":
        os.environ.update(numba_settings(VECTORISED, folder / VECTORISED))
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # numba takes one target for a process.
            fresh.submit(compile_only, signatures()).result()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
