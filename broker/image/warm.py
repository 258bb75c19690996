"""`python -m broker.image.warm FOLDER` compiles the kernels for each target that this machine can run."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from broker.image.kernels import numba_settings, runnable_targets

GALAXIES = 600


def exercise() -> None:
    """Train and score, since a kernel is compiled only when it is called, for the types that it is called with."""
    from broker.model.registry import Registry
    from broker.model.training import train
    from broker.spectra.simulate import simulate
    from broker.stream.wire import decode, encode

    with TemporaryDirectory() as folder:
        registry = Registry(folder)
        model = registry.load(registry.add(train(simulate(GALAXIES))))
    spectra = list(simulate(GALAXIES, seed=1, novelties=GALAXIES // 10))
    model.assess(spectra)
    model.assess(decode(encode(spectrum)) for spectrum in spectra)


def _compile(folder: Path, target: str) -> None:
    command = [sys.executable, "-c", "from broker.image.warm import exercise; exercise()"]
    subprocess.run(command, env=os.environ | numba_settings(target, folder / target), check=True)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(_compile, Path(sys.argv[1])), runnable_targets()))
