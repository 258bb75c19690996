"""Build the starter model: python models/build_starter.py DATA

DATA is a folder of public spectra, laid out as docs/development.md describes.
"""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np

from broker import read_spectra
from broker.demo.cast import real_spectra
from broker.model.store.registry import Registry
from broker.model.store.starter import STARTER
from broker.model.training.trainer import train
from broker.spectra.objects import Objects

ORDINARY = {"sdss": ("galaxy", "quasar", "star"), "quasars": ("quasar",), "stars": ("star",)}


def training_spectra(data):
    """The ordinary spectra, but for those of the demo's objects."""
    shown = Objects()
    for spectrum in real_spectra():
        shown.add(spectrum)
    for folder, groups in ORDINARY.items():
        with (data / folder / "catalog.csv").open() as file:
            paths = [data / folder / row["file"] for row in csv.DictReader(file) if row["group"] in groups]
        yield from (spectrum for path in paths for spectrum in read_spectra(path) if shown.find(spectrum) is None)


def main(data):
    model = train(training_spectra(data))
    for old in STARTER.glob("v*"):
        shutil.rmtree(old)
    (STARTER / "promoted.json").unlink(missing_ok=True)
    arrays = STARTER / Registry(STARTER).add(model) / "arrays.npz"
    np.savez_compressed(arrays, **dict(np.load(arrays)))
    print(f"Wrote {arrays}: {arrays.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
