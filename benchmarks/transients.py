"""python -m benchmarks.transients [SEED...] prints the starter model's figures for real transients."""

import sys
from collections import Counter

import numpy as np

from benchmarks.seeds import print_for_each_seed
from broker import Spectrum
from broker.model.store.starter import starter_model
from tests.parts import ROOT
from tests.rig.night import transients_figures, yardstick_module

sys.path.append(str(ROOT / "models"))
from typing_lessons import is_for_calibration


def named(is_wanted):
    """The catalogue's row and the match of each wanted spectrum that is named a supernova, sent with no redshift."""
    model = starter_model()
    for row, wavelength, flux in yardstick_module("transients").read_transients():
        if is_wanted(row):
            assessment = model.assess(Spectrum.from_arrays(wavelength, flux, air=True))
            if assessment.looks_like == "supernova":
                yield row, assessment.match


print_for_each_seed("Transients", transients_figures)

typed = [(row, match) for row, match in named(lambda row: row["part"] == "test") if match.type == row["type"]]
misses, errors = np.array([(abs(match.redshift - float(row["z"])), match.redshift_error) for row, match in typed]).T
print(
    f"Redshifts of {len(typed)}: median miss {np.median(misses):.4f}, {np.mean(misses < errors):.2f} within the error"
)

# Few test rows have a phase or a rare subtype. These objects set the confidence, but the networks never saw them.
unseen = list(named(lambda row: row["part"] == "test" or is_for_calibration(row["object"])))
days = [abs(match.phase - float(row["phase"])) for row, match in unseen if row["phase"] and match.phase is not None]
print(f"Phases of {len(days)} spectra of type Ia: median miss {np.median(days):.1f} days")
given, true = Counter(match.subtype for _, match in unseen), Counter(row["subtype"] for row, _ in unseen)
right = Counter(match.subtype for row, match in unseen if match.subtype == row["subtype"])
for subtype in filter(None, given):
    print(f"{subtype}: given {given[subtype]} times, rightly {right[subtype]}, of {true[subtype]} such spectra")
