"""Plant known things in copies of spectra, and see which of them a model catches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from broker import planting
from broker.batch.rows import assess_safely
from broker.detect.phenomena.definitions import SUPERNOVAE, UNEXPLAINED, Phenomenon
from broker.detect.phenomena.library import Example
from broker.model.frozen import Model
from broker.spectra.spectrum import Spectrum

FAINT, BRIGHT = (0.05, 0.1, 0.2, 0.4, 0.8), (0.1, 0.2, 0.5, 1, 3)  # strengths, for what is wide or dark, and the rest
LINE, TROUGH, SUPERNOVA = "unexplained_line", "unexplained_trough", "supernova"


class Kind(NamedTuple):
    name: str
    strengths: Sequence[float]
    signs: Sequence[Callable[[Spectrum, float, Generator], Spectrum]]
    """Each plants it in another way."""


class Host(NamedTuple):
    spectrum: Spectrum
    snr: float
    redshift: float
    """As given or as found, or NaN."""


class Trial(NamedTuple):
    phenomenon: str
    strength: float
    snr: float
    redshift: float
    alerted: bool
    named: bool


def kinds_for(model: Model, spectral_class: str | None) -> list[Kind]:
    """Lines and troughs that nothing explains, and each of the model's phenomena that may show in this class."""
    kinds = [Kind(LINE, BRIGHT, [planting.unexplained_line]), Kind(TROUGH, FAINT, [planting.trough])]
    possible = [each for each in model.manifest.phenomena if spectral_class in each.classes]
    library = next(iter(model.populations.values())).phenomena.library
    for name in dict.fromkeys(each.name for each in possible):
        first, *_ = signs = [each for each in possible if each.name == name]
        examples = {**library, SUPERNOVAE: planting.held_out_supernovae()}
        bright = any(line.height > 0 for line in first.lines)
        planters = [partial(_plant, each, examples.get(each.spectra or "", ())) for each in signs]
        kinds.append(Kind(name, BRIGHT if bright else FAINT, planters))
    return kinds


def run_trials(model: Model, rate: float, kind: Kind, hosts: Sequence[Host], rng: Generator) -> list[Trial]:
    """One for each host, at each of the strengths in turn."""
    strengths, copies = np.resize(kind.strengths, len(hosts)).tolist(), []
    for (spectrum, _, redshift), strength in zip(hosts, strengths, strict=True):
        placed = spectrum.model_copy(update={"redshift": np.nan_to_num(redshift)})
        planted = kind.signs[int(rng.integers(len(kind.signs)))](placed, strength, rng)
        copies.append(spectrum.model_copy(update={"flux": planted.flux}))
    name = UNEXPLAINED if kind.name in (LINE, TROUGH) else kind.name
    return [
        Trial(kind.name, strength, *host[1:], alerted := found.verdict == "novel", alerted and found.looks_like == name)
        for host, strength, found in zip(hosts, strengths, assess_safely(model, copies, rate), strict=True)
    ]


def _plant(
    phenomenon: Phenomenon, examples: Sequence[Example], host: Spectrum, strength: float, rng: Generator
) -> Spectrum:
    return planting.plant(host, phenomenon, strength, rng, examples)
