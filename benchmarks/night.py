"""python -m benchmarks.night [SEED...] prints the figures of a mixed night, for docs/method.md and docs/names.md."""

from functools import partial

from benchmarks.seeds import print_for_each_seed
from tests.rig.night import night_figures

print_for_each_seed("A clean training set", night_figures)
print_for_each_seed("Oddities in 2% of the training set", partial(night_figures, soiled=True))
