"""`score` and `push` on folders of SDSS files, as whole commands in wall time, against astropy only reading them."""

import gzip
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.common import GALAXIES, Figure, galaxies
from broker.demo.cast import REAL
from broker.spectra.readers.fits import FitsFile, contents
from tests.parts import COMMAND, SHARED
from tests.rig.files import write_specs
from tests.rig.kafka import Cluster, environment

FULL_SIZE_SAMPLE = SHARED / "data/formats/sdss/NGC3073_SDSS_DR18.fits"
DISTINCT_FULL_SIZE = 200  # the rest are links to these, to spare the disk
TRANSIENTS = 1000  # copies of one text file
ASTROPY_LOOP = """
import pathlib, sys
import numpy as np
from astropy.io import fits

for path in pathlib.Path(sys.argv[1]).iterdir():
    with fits.open(path) as hdus:
        pixels = [np.array(hdus[1].data[name], float) for name in ("loglam", "flux", "ivar", "and_mask")]
        redshift = float(hdus[2].data["Z"][0])
"""


def wall_seconds(*command: object, repeats: int = 3, env: dict[str, str] | None = None) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | (env or {}))
        times.append(time.perf_counter() - start)
        if ran.returncode:
            sys.exit(ran.stderr)
    return median(times)


def folders(scratch: Path) -> Iterator[tuple[str, Path]]:
    """The real galaxies, gzipped and plain; then with the line table and single exposures of a full-size file.

    Last come files whose summary is cut to eight columns, which the survey does not issue. They flatter astropy most.
    """
    files, sample = sorted(GALAXIES.iterdir()), contents(FULL_SIZE_SAMPLE)
    exposures = sample[list(FitsFile(sample))[2].end :]
    yield "gzipped", GALAXIES
    for name, distinct, pack in (
        ("plain", len(files), bytes),
        ("full-size plain", DISTINCT_FULL_SIZE, lambda data: data + exposures),
        ("full-size gzipped", DISTINCT_FULL_SIZE, lambda data: gzip.compress(data + exposures, 1)),
    ):
        folder = scratch / name
        folder.mkdir()
        for serial, file in enumerate(files):
            if serial < distinct:
                (folder / str(serial)).write_bytes(pack(contents(file)))
            else:
                (folder / str(serial)).hardlink_to(folder / str(serial % distinct))
        yield name, folder
    write_specs(scratch / "cut-down", galaxies())
    yield "cut-down", scratch / "cut-down"


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as temporary, Cluster() as kafka:
        scratch = Path(temporary)
        wall_seconds(*COMMAND, "train", GALAXIES, "--registry", scratch / "registry", "--shards", scratch, repeats=1)
        score = (*COMMAND, "score", "--registry", scratch / "registry", "--output", scratch / "scores.csv")
        yield Figure("--help", wall_seconds(*COMMAND, "--help", repeats=7), "s")
        yield Figure("score, one file, warm", wall_seconds(*score, min(GALAXIES.iterdir()), repeats=5), "s")
        uncached = {"NUMBA_CACHE_DIR": str(scratch / "kernels")}
        first = wall_seconds(*score, min(GALAXIES.iterdir()), repeats=1, env=uncached)
        yield Figure("score, one file, after an install", first, "s")
        (scratch / "transients").mkdir()
        for serial in range(TRANSIENTS):
            shutil.copy(REAL / "transient.txt", scratch / "transients" / f"{serial}.txt")
        each = wall_seconds(*score, scratch / "transients") / TRANSIENTS
        yield Figure(f"score, each of {TRANSIENTS} transients with no redshift", 1000 * each, "ms")
        for name, folder in folders(scratch):
            what = f"{len(list(folder.iterdir())):,} {name} SDSS files"
            peer = wall_seconds(sys.executable, "-c", ASTROPY_LOOP, folder, repeats=1)
            yield Figure(f"score, {what}", wall_seconds(*score, folder), "s", peer)
            pushing = wall_seconds(*COMMAND, "push", folder, env=environment(kafka.fresh_topics()))
            yield Figure(f"push, {what}", pushing, "s", peer)
