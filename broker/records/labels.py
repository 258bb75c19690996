"""The lines to name on a plot."""

from typing import NamedTuple

from broker.records.preview import Preview
from broker.spectra.lines import lines_of


class Label(NamedTuple):
    name: str
    wavelength: float
    weak: bool
    """Whether it is worth naming only in a close view."""


def line_labels(preview: Preview) -> list[Label]:
    """The most worth naming come first."""
    if preview.frame != "rest":
        return []
    lines = lines_of(preview.spectral_class)
    # Of two neighbours, a Balmer line wins over a forbidden one, and else the redder, as in [O III] and [N II].
    narrow = sorted(lines.strong_emission, key=lambda line: (line.name.startswith("["), -line.wavelength))
    strong = (*lines.broad_emission, *narrow, *lines.absorption)
    return [Label(*line, weak=line not in strong) for line in dict.fromkeys((*strong, *lines.weak_emission))]
