"""The spectra in a file's sheets: one for each source, with its arms joined."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from broker.spectra.readers.meaning.layout import NoSpectrum, layout_of
from broker.spectra.readers.meaning.pieces import MOST_OVERLAP, ROWS_AT_ONCE, Piece, Source, Span, overlap, pieces
from broker.spectra.readers.meaning.pixels import flux_unit, read_arm, unit_ratio
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.refusals import FILE_ERRORS, PartRejection, as_rejection
from broker.spectra.readers.sheet import Sheet
from broker.spectra.spectrum import Spectrum

# In a file of several sources, the file's own values for these are the field's or the first source's.
_OF_ONE_OBJECT = ("object_id", "ra", "dec", "redshift", "redshift_warning", "spectral_class", "fiber")
_SAME_END = 0.02  # a splice may be trimmed by this share of the wavelength
_LONGEST_NAME = 240  # leaves room in an identifier for a digest


class _Arm(NamedTuple):
    spectrum: Spectrum
    unit: str

    @property
    def span(self) -> Span:
        wavelength = self.spectrum.wavelength[self.spectrum.wavelength > 0]
        return (wavelength.min(), wavelength.max()) if len(wavelength) else (0, 0)


def count_rows(sheets: Sequence[Sheet], options: ReadOptions) -> int:
    """How many spectra can be read by their number. It is 1 for a file that must be read whole."""
    sources = _sources(sheets, options)
    return sum(source.count for source in sources) if _is_archive(sources) else 1


def spectra_in(
    sheets: Sequence[Sheet], name: str, options: ReadOptions, rows: slice
) -> Iterator[Spectrum | PartRejection]:
    """Each spectrum, or why it cannot be read. `name` starts the identifier of one that has none."""
    sources = _sources(sheets, options)
    if _is_archive(sources):
        yield from _streamed(sources, name, options, rows)
        return
    found = [piece for source in sources for piece in pieces(source, range(source.count))]
    by_target: dict[tuple[object, ...], list[Piece]] = {}
    for piece in found:
        by_target.setdefault(_target(piece), []).append(piece)
    several = len({target for target, *_ in by_target}) > 1
    for group in by_target.values():
        arms = []
        for piece in group:
            try:
                arms += _arms(piece, name, options, several=several)
            except FILE_ERRORS as error:
                if len(found) == 1:
                    raise
                yield _refusal(piece, error)
        yield from [_joined(arms)] if len(group) == 1 and arms else _assembled(arms)


def _sources(sheets: Sequence[Sheet], options: ReadOptions) -> list[Source]:
    sources, refusals = [], []
    for sheet in sheets:
        try:
            sources.append(Source(sheet, layout_of(sheet.columns, options.columns)))
        except NoSpectrum as refusal:
            refusals.append((sheet.length, refusal))
    if not sources:
        raise max(refusals, key=lambda pair: pair[0])[1]
    if not any(source.sheet.length for source in sources):
        raise ValueError("its tables of pixels are empty")
    return [source for source in sources if source.sheet.length]


def _is_archive(sources: list[Source]) -> bool:
    """An archive has many spectra, one in each row, and each can be read without the others."""
    rows = sum(source.count for source in sources if source.layout.spectrum_per_row)
    return rows > ROWS_AT_ONCE and not any(source.layout.names_arms for source in sources)


def _streamed(
    sources: list[Source], name: str, options: ReadOptions, rows: slice
) -> Iterator[Spectrum | PartRejection]:
    wanted, first = range(sum(source.count for source in sources))[rows], 0
    for source in sources:
        if own := range(max(wanted.start - first, 0), min(wanted.stop - first, source.count)):
            for piece in pieces(source, own):
                try:
                    yield _joined(_arms(piece, name, options, several=True))
                except FILE_ERRORS as error:
                    yield _refusal(piece, error)
        first += source.count


def _target(piece: Piece) -> tuple[object, ...]:
    """First what the piece is of, then which observation of it. Only pieces with the same can be arms of one."""
    source, own = piece.source, piece.source.own_fields | piece.fields
    position = (round(own["ra"], 3), round(own["dec"], 3)) if "ra" in own and "dec" in own else None
    target = own.get("object_id") or source.label or position or source.file_fields.get("object_id")
    return target, own.get("spectrum_id"), piece.fields.get("fiber")


def _arms(piece: Piece, name: str, options: ReadOptions, *, several: bool) -> list[_Arm]:
    """`several` says that the file has other sources too."""
    if piece.problem:
        raise ValueError(piece.problem)
    source, fields = piece.source, dict(piece.source.file_fields)
    for own, label in ((source.own_fields, source.label), (piece.fields, "")):
        is_another = (label or "object_id" in own or "ra" in own) and own.get("object_id") != fields.get(
            "object_id", ""
        )
        if several and is_another:
            fields = {field: value for field, value in fields.items() if field not in _OF_ONE_OBJECT}
        fields |= own
    if "ra" not in fields or "dec" not in fields:
        fields |= {"ra": None, "dec": None}
    target = several and (fields.get("object_id") or source.label)
    fields["name"] = f"{name}-{target}"[:_LONGEST_NAME] if target else name
    return [
        _Arm(read_arm(arm, piece.values, source.declared, options, fields), flux_unit(arm, source.declared, options))
        for arm in source.layout.arms
    ]


def _refusal(piece: Piece, error: Exception) -> PartRejection:
    rejection, named = as_rejection(error), (piece.source.own_fields | piece.fields).get("object_id")
    where = ", ".join(filter(None, (piece.source.sheet.name, piece.where, named)))
    return PartRejection(rejection.cause, f"{where}: {rejection.detail}")


def _assembled(arms: list[_Arm]) -> list[Spectrum]:
    """One spectrum if the arms continue each other. Otherwise each is an observation of its own."""
    arms = _without_spliced_arms(arms)
    redshifts = {arm.spectrum.redshift for arm in arms} - {None}
    overlaps = (overlap(*pair) for pair in pairwise(sorted(arm.span for arm in arms)))
    if len(arms) < 2 or len(redshifts) > 1 or max(overlaps) > MOST_OVERLAP:
        return [arm.spectrum for arm in arms]
    return [_joined(arms)]


def _without_spliced_arms(arms: list[_Arm]) -> list[_Arm]:
    """Where a file has two arms and also their splice, as 6dFGS's do, the splice alone."""
    spans = [arm.span for arm in arms]
    spliced: set[Span] = set()
    for one, other in combinations(sorted(set(spans)), 2):
        if overlap(one, other) <= MOST_OVERLAP:
            ends = (one[0], other[1])
            if any(np.allclose(ends, whole, rtol=_SAME_END) for whole in set(spans) - {one, other}):
                spliced |= {one, other}
    return [arm for arm, span in zip(arms, spans, strict=True) if span not in spliced]


def _joined(arms: list[_Arm]) -> Spectrum:
    first = arms[0]
    if len(arms) == 1:
        return first.spectrum
    parts = [arm.spectrum for arm in arms]
    scales = [unit_ratio(arm.unit, first.unit) or 1 for arm in arms]
    wavelength = np.concatenate([part.wavelength for part in parts])
    order = np.argsort(wavelength, kind="stable")
    flux = np.concatenate([part.flux * scale for part, scale in zip(parts, scales, strict=True)])[order]
    ivar = np.concatenate([part.ivar / scale**2 for part, scale in zip(parts, scales, strict=True)])[order]
    fields = {field: value for part in reversed(parts) for field, value in part if value is not None}
    fields |= {
        "wavelength": wavelength[order],
        "flux": flux,
        "ivar": ivar,
        "noise_estimated": any(part.noise_estimated for part in parts),
        "flux_calibrated": all(part.flux_calibrated for part in parts),
    }
    return type(first.spectrum)(**fields)
