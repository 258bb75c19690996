"""python -m benchmarks.surveys [SEED...] prints the figures of DESI, GAMA, LAMOST and the SDSS main sample."""

from functools import partial

from benchmarks.seeds import print_for_each_seed
from tests.rig.night import surveys_figures

print_for_each_seed("The starter model", surveys_figures)
print_for_each_seed("A model of these surveys", partial(surveys_figures, own_training=True))
