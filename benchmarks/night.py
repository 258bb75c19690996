"""python -m benchmarks.night [SEED...] prints the figures of a mixed night, for docs/method.md and docs/names.md."""

from benchmarks.seeds import print_for_each_seed
from tests.rig.night import night_figures

print_for_each_seed(night_figures)
