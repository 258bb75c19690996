"""Joins the arms or the orders of one observation, keeps repeated observations apart, and drops earlier stages."""

import re
from itertools import combinations
from typing import NamedTuple

import numpy as np

from broker.spectra.readers.meaning.headings import interpret
from broker.spectra.readers.meaning.pieces import MOST_OVERLAP, Span, overlap
from broker.spectra.readers.meaning.pixels import ArmReader, unit_ratio
from broker.spectra.readers.sheet import Column
from broker.spectra.spectrum import Spectrum

_SAME_END = 0.02  # a splice may be trimmed by this share of the wavelength
_MOST_SPLICED = 12  # more runs than this are an echelle's orders or an archive's rows

_COMBINED = re.compile(r"comb|coadd|stack|merged|final", re.IGNORECASE)
_ONE_NIGHT = re.compile(r"[456]\d{4}\.\d|20\d\d-?[01]\d|night|epoch|visit|exp(osure)?[\W_]*\d", re.IGNORECASE)
_FLUXED = re.compile(r"flux(ed|_?cal\w*)?|cal(ib\w*)?(_?flux)?", re.IGNORECASE)


class SpectrumPart(NamedTuple):
    """An arm or a whole spectrum. `assembled` decides which, by comparing it with the source's other parts."""

    spectrum: Spectrum
    reader: ArmReader
    extension: str

    def finish(self) -> tuple[int, int]:
        """How far a reduction has taken it: first in combining the nights, and then in calibrating the flux."""
        combined = bool(_COMBINED.search(self.extension)) - bool(_ONE_NIGHT.search(self.extension))
        calibrated = {True: 3, None: 1 + bool(_FLUXED.fullmatch(self.extension)), False: 0}[self.reader.calibrated]
        return combined, calibrated or -interpret(Column(self.extension)).rank

    def span(self) -> Span:
        wavelength = self.spectrum.wavelength[self.spectrum.wavelength > 0]
        return (float(wavelength.min()), float(wavelength.max())) if len(wavelength) else (0, 0)


def assembled(parts: list[SpectrumPart]) -> list[Spectrum]:
    """The observations among one source's parts. Parts are arms only if they fall into sets of equal size."""
    spans = [part.span() for part in parts]
    spliced = _spliced(set(spans))
    # Extensions that differ only in their numbers are of one stage, and do not outdo each other.
    stages = [(part.finish(), re.sub(r"\d", "", part.extension)) for part in parts]
    rivals = set(zip(stages, spans, strict=True)) if len(set(stages)) > 1 else set()

    def is_outdone(at: int) -> bool:
        (finish, stage), span = stages[at], spans[at]
        return any(own > finish and name != stage and overlap(span, its) > MOST_OVERLAP for (own, name), its in rivals)

    kept = [at for at, span in enumerate(spans) if span not in spliced and not is_outdone(at)]

    def continues(one: int, other: int) -> bool:
        redshifts = {parts[one].spectrum.redshift, parts[other].spectrum.redshift} - {None}
        return overlap(spans[one], spans[other]) <= MOST_OVERLAP and len(redshifts) < 2

    sets: list[list[int]] = []
    for at in kept:
        if own := next((each for each in sets if all(continues(at, other) for other in each)), None):
            own.append(at)
        else:
            sets.append([at])
    if len(set(map(len, sets))) > 1:
        sets = [[at] for at in kept]
    return [joined([parts[at] for at in each]) for each in sets]


def _spliced(spans: set[Span]) -> set[Span]:
    """The spans of two arms whose splice the file also has, as 6dFGS's do."""
    pairs = combinations(sorted(spans) if len(spans) <= _MOST_SPLICED else [], 2)
    return {
        span
        for blue, red in pairs
        if overlap(blue, red) <= MOST_OVERLAP
        and any(np.allclose((blue[0], red[1]), whole, rtol=_SAME_END) for whole in spans - {blue, red})
        for span in (blue, red)
    }


def joined(arms: list[SpectrumPart]) -> Spectrum:
    """One spectrum, on the first arm's scale of flux."""
    first = arms[0]
    if len(arms) == 1:
        return first.spectrum
    parts = [arm.spectrum for arm in arms]
    scales = [unit_ratio(arm.reader.unit, first.reader.unit) or 1 for arm in arms]
    wavelength = np.concatenate([part.wavelength for part in parts])
    order = np.argsort(wavelength, kind="stable")
    flux = np.concatenate([part.flux * scale for part, scale in zip(parts, scales, strict=True)])[order]
    ivar = np.concatenate([part.ivar / scale**2 for part, scale in zip(parts, scales, strict=True)])[order]
    fields = {field: value for part in reversed(parts) for field, value in part if value is not None}
    fields |= {
        "wavelength": wavelength[order],
        "flux": flux,
        "ivar": ivar,
        "resolution": min((part.resolution for part in parts if part.resolution), default=None),
        "noise_estimated": any(part.noise_estimated for part in parts),
        "flux_calibrated": all(part.flux_calibrated for part in parts),
    }
    return type(first.spectrum)(**fields)
