"""The lines to name on a plot."""

from typing import NamedTuple

from broker.records.assessment import Assessment, Judged
from broker.spectra.classes import CLASSES, class_name
from broker.spectra.lines import lines_of
from broker.support.errors import Cause


class Label(NamedTuple):
    name: str
    wavelength: float
    weak: bool
    """Whether it is worth naming only in a close view."""


def judged_as(record: Judged) -> str | None:
    """The class of the population that judged it, which the population's name gives, or else the declared class."""
    of_population = class_name(record.population)
    return of_population if of_population in CLASSES else class_name(record.spectral_class)


def drawn_redshift(record: Judged) -> float | None:
    """The redshift that its preview takes out, or None for a preview in the observed frame."""
    is_refused = isinstance(record, Assessment) and (record.reason or "").startswith(Cause.BAD_REDSHIFT)
    return None if is_refused else record.redshift


def line_labels(record: Judged) -> list[Label]:
    """Those of the record's class, the most worth naming first. Without a redshift, no line has a known place."""
    if drawn_redshift(record) is None:
        return []
    lines = lines_of(judged_as(record))
    # Of two neighbours, a Balmer line wins over a forbidden one, and else the redder, as in [O III] and [N II].
    narrow = sorted(lines.strong_emission, key=lambda line: (line.name.startswith("["), -line.wavelength))
    strong = (*lines.broad_emission, *narrow, *lines.absorption)
    return [Label(*line, weak=line not in strong) for line in dict.fromkeys((*strong, *lines.weak_emission))]
