"""python -m benchmarks.night [SEED...] prints the figures of a mixed night, for docs/results.md."""

from benchmarks.seeds import print_for_each_seed
from tests.rig.night import night_figures


def with_each_soil(folder, seed):
    runs = {soil: night_figures(folder, seed, soil) for soil in (0, 0.005, 0.02, 0.05)}
    return {f"{soil:.1%} {name}": value for soil, figures in runs.items() for name, value in figures.items()}


print_for_each_seed("With each share of oddities in the training set", with_each_soil)
