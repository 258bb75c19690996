"""The spectra in a file's sheets: one for each source, with its arms joined."""

from collections.abc import Iterator, Sequence

from broker.spectra.readers.meaning.headings import names_a_spectrum
from broker.spectra.readers.meaning.joining import Part, assembled, joined
from broker.spectra.readers.meaning.layout import NoSpectrum, layout_of
from broker.spectra.readers.meaning.pieces import ROWS_AT_ONCE, Piece, Source, pieces
from broker.spectra.readers.meaning.pixels import flux_unit, read_arm
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.refusals import FILE_ERRORS, PartRejection, as_rejection
from broker.spectra.readers.sheet import Sheet
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Cause, Rejection

# In a file of several sources, the file's own values for these are the field's or the first source's.
_OF_ONE_OBJECT = ("object_id", "ra", "dec", "redshift", "redshift_warning", "spectral_class", "fiber")
MAX_ROWS_OF_ARMS = 20_000
_LONGEST_LIST = 50
_LONGEST_NAME = 240  # leaves room in an identifier for a digest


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
        yield from [joined(arms)] if len(group) == 1 and arms else assembled(arms)


def _sources(sheets: Sequence[Sheet], options: ReadOptions) -> list[Source]:
    """The sheets that hold spectra."""
    if options.columns:  # it describes the likeliest sheet, and those like it
        names = [[column.name for column in sheet.columns] for sheet in sheets]
        likeliest = max(range(len(sheets)), key=lambda at: (names_a_spectrum(names[at]), _size(sheets[at])))
        sheets = [sheet for sheet, own in zip(sheets, names, strict=True) if own == names[likeliest]]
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
    # A short table of wavelengths and fluxes beside a long one lists lines or photometry.
    long = [source for source in sources if _size(source.sheet) > _LONGEST_LIST]
    return long or [source for source in sources if source.sheet.length]


def _size(sheet: Sheet) -> float:
    """Its rows, where one that holds arrays outweighs any list."""
    return sheet.length * (_LONGEST_LIST + 1 if any(column.holds_arrays for column in sheet.columns) else 1)


def _is_archive(sources: list[Source]) -> bool:
    """An archive has many spectra, one in each row, and each can be read without the others."""
    rows = sum(source.count for source in sources if source.layout.spectrum_per_row)
    if rows <= ROWS_AT_ONCE:
        return False
    if not any(source.has_a_row_per_arm for source in sources):
        return True
    if rows > MAX_ROWS_OF_ARMS:
        raise Rejection(Cause.TOO_LARGE, f"{rows:,} rows of arms is over the limit of {MAX_ROWS_OF_ARMS:,}: split it")
    return False


def _streamed(
    sources: list[Source], name: str, options: ReadOptions, rows: slice
) -> Iterator[Spectrum | PartRejection]:
    wanted, first = range(sum(source.count for source in sources))[rows], 0
    for source in sources:
        if own := range(max(wanted.start - first, 0), min(wanted.stop - first, source.count)):
            for piece in pieces(source, own):
                try:
                    yield joined(_arms(piece, name, options, several=True))
                except FILE_ERRORS as error:
                    yield _refusal(piece, error)
        first += source.count


def _target(piece: Piece) -> tuple[object, ...]:
    """First what the piece is of, then which observation of it. Only pieces with the same can be arms of one."""
    source, own = piece.source, piece.source.own_fields | piece.fields
    position = (round(own["ra"], 3), round(own["dec"], 3)) if "ra" in own and "dec" in own else None
    target = own.get("object_id") or source.label or position or source.file_fields.get("object_id")
    return target, own.get("spectrum_id"), piece.fields.get("fiber")


def _arms(piece: Piece, name: str, options: ReadOptions, *, several: bool) -> list[Part]:
    """`several` says that the file has other sources too."""
    if piece.problem:
        raise ValueError(piece.problem)
    source, fields = piece.source, dict(piece.source.file_fields)
    for own, label in ((source.own_fields, source.label), (piece.fields, "")):
        names_a_source = label or "object_id" in own or "ra" in own
        is_another = names_a_source and own.get("object_id") != fields.get("object_id", "")
        if several and is_another:
            fields = {field: value for field, value in fields.items() if field not in _OF_ONE_OBJECT}
        fields |= own
    if "ra" not in fields or "dec" not in fields:
        fields |= {"ra": None, "dec": None}
    target = several and (fields.get("object_id") or source.label)
    fields["name"] = f"{name}-{target}"[:_LONGEST_NAME] if target else name
    return [
        Part(read_arm(arm, piece.values, source.declared, options, fields), flux_unit(arm, source.declared, options))
        for arm in source.layout.arms
    ]


def _refusal(piece: Piece, error: Exception) -> PartRejection:
    rejection, named = as_rejection(error), (piece.source.own_fields | piece.fields).get("object_id")
    where = ", ".join(filter(None, (piece.source.sheet.name, piece.where, named)))
    return PartRejection(rejection.cause, f"{where}: {rejection.detail}")
