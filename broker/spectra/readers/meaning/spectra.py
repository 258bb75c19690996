"""The spectra in a file's sheets: one for each source, with its arms joined."""

from collections.abc import Iterator, Sequence

from broker.spectra.readers.meaning.headings import names_a_spectrum
from broker.spectra.readers.meaning.joining import SpectrumPart, assembled, joined
from broker.spectra.readers.meaning.layout import NoSpectrum
from broker.spectra.readers.meaning.pieces import ROWS_AT_ONCE, Piece, SourceSheet, pieces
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
        yield from _streamed(sources, name, rows)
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
                arms += _arms(piece, name, several=several)
            except FILE_ERRORS as error:
                if len(found) == 1:
                    raise
                yield _refusal(piece, error)
        yield from [joined(arms)] if len(group) == 1 and arms else assembled(arms)


def _sources(sheets: Sequence[Sheet], options: ReadOptions) -> list[SourceSheet]:
    """The sheets that hold spectra."""
    if options.columns:  # it describes the likeliest sheet, and those like it
        names = [[column.name for column in sheet.columns] for sheet in sheets]
        likeliest = max(range(len(sheets)), key=lambda at: (names_a_spectrum(names[at]), _size(sheets[at])))
        sheets = [sheet for sheet, own in zip(sheets, names, strict=True) if own == names[likeliest]]
    sources, refusals = [], []
    for sheet in sheets:
        try:
            sources.append(SourceSheet(sheet, options))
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
    """Its number of rows. A row that holds arrays counts for more than the longest list of lines."""
    return sheet.length * (_LONGEST_LIST + 1 if any(column.holds_arrays for column in sheet.columns) else 1)


def _is_archive(sources: list[SourceSheet]) -> bool:
    """An archive has many spectra, one in each row, and each can be read without the others."""
    rows = sum(source.count for source in sources if source.layout.spectrum_per_row)
    if rows <= ROWS_AT_ONCE:
        return False
    if not any(source.has_a_row_per_arm for source in sources):
        return True
    if rows > MAX_ROWS_OF_ARMS:
        raise Rejection(Cause.TOO_LARGE, f"{rows:,} rows of arms is over the limit of {MAX_ROWS_OF_ARMS:,}: split it")
    return False


def _streamed(sources: list[SourceSheet], name: str, rows: slice) -> Iterator[Spectrum | PartRejection]:
    wanted, first = range(sum(source.count for source in sources))[rows], 0
    for source in sources:
        if own := range(max(wanted.start - first, 0), min(wanted.stop - first, source.count)):
            for piece in pieces(source, own):
                try:
                    yield joined(_arms(piece, name, several=True))
                except FILE_ERRORS as error:
                    yield _refusal(piece, error)
        first += source.count


def _target(piece: Piece) -> tuple[object, ...]:
    """The piece's object, spectrum and fibre. Only pieces that agree in all three can be arms of one spectrum."""
    own, of_file = piece.source.own_fields | piece.fields, piece.source.file_fields
    position, usual = ([round(each[axis], 3) for axis in ("ra", "dec") if axis in each] for each in (own, of_file))
    target = (
        own.get("object_id") or piece.source.label or (position != usual and (*position,)) or of_file.get("object_id")
    )
    return target, own.get("spectrum_id"), piece.fields.get("fiber")


def _arms(piece: Piece, name: str, *, several: bool) -> list[SpectrumPart]:
    """`several` says that the file has other sources too."""
    source, values, _, _, problem = piece
    if problem:
        raise ValueError(problem)
    fields = source.file_fields
    for own, label in ((source.own_fields, source.label), (piece.fields, "")):
        names_a_source = several and fields and (label or "object_id" in own or "ra" in own)
        if names_a_source and own.get("object_id") != fields.get("object_id", ""):
            fields = {field: value for field, value in fields.items() if field not in _OF_ONE_OBJECT}
        fields = fields | own
    if ("ra" in fields) != ("dec" in fields):
        fields |= {"ra": None, "dec": None}
    if target := several and (fields.get("object_id") or source.label):
        name = f"{name}-{target}"[:_LONGEST_NAME]
    return [SpectrumPart(reader.read(values, fields, name), reader, source.sheet.name) for reader in source.readers]


def _refusal(piece: Piece, error: Exception) -> PartRejection:
    rejection, named = as_rejection(error), (piece.source.own_fields | piece.fields).get("object_id")
    row = f"{'row' if piece.source.layout.spectrum_per_row else 'from row'} {piece.row + 1}"
    where = ", ".join(filter(None, (piece.source.sheet.name, row, named)))
    return PartRejection(rejection.cause, f"{where}: {rejection.detail}")
