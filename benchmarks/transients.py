"""python -m benchmarks.transients [SEED...] prints the starter model's figures for real transients."""

from benchmarks.seeds import print_for_each_seed
from tests.rig.night import transients_figures

print_for_each_seed("Transients", transients_figures)
