"""`novelty-broker score`."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import partial
from heapq import nsmallest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.console import note
from broker.cli.known import with_known
from broker.cli.options import DEFAULT_REGISTRY, AlertRate, Cluster, FamiliarOnly, Paths, RegistryUrl
from broker.cli.reading import Refusals, keep_inputs_safe, map_files, reads_files
from broker.cli.starter import registry_or_starter
from broker.support.atomic import written_whole
from broker.support.errors import BrokerError
from broker.support.text import printable

if TYPE_CHECKING:
    from broker.batch.rows import Row
    from broker.known import Known
    from broker.spectra.readers.options import ReadOptions

VERDICTS = ("novel", "normal", "artefact", "out_of_scope", "rejected")


@with_known
@reads_files
def score(
    paths: Paths,
    reading: "ReadOptions",
    known: "Known | None",
    registry: RegistryUrl = DEFAULT_REGISTRY,
    output: Annotated[
        Path | None,
        Option(dir_okay=False, help="Write a row for each input to a .csv, .parquet, .fits or .jsonl file."),
    ] = None,
    alert_rate: AlertRate = None,
    familiar_only: FamiliarOnly = False,
    model_version: Annotated[
        str | None, Option(metavar="VERSION", help="The model to score with. Default: the current one.")
    ] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many of the most novel spectra to print.")] = 10,
    plot: Annotated[
        Path | None, Option(dir_okay=False, help="Draw the most novel spectrum in a .png, .svg or .pdf file.")
    ] = None,
    cluster: Cluster = None,
) -> None:
    """Score spectrum files without Kafka, and print the most novel."""
    from broker.batch.rows import score_chunk
    from broker.batch.writers import write_rows
    from broker.model.store.registry import Registry
    from broker.support.parallel import on_cluster

    if output:
        keep_inputs_safe(output, [*paths, *(known.files if known else ())], reading)
    if plot:
        import broker.records.plot  # noqa: F401 (a missing extra is named before the work, not after it)

        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise BrokerError(f"the name of a plot must end in .png, .svg or .pdf, and {plot} does not")
    models = Registry(registry_or_starter(registry))
    version = models.manifest(model_version).version
    work = partial(
        score_chunk, registry=models.address, version=version, alert_rate=alert_rate, familiar_only=familiar_only
    )
    tally = Tally(top, known)
    with on_cluster(cluster):
        rows = tally.watch(map_files(work, paths, reading, "Scoring", leave_out=output))
        if output:
            write_rows(output, rows)
        else:
            deque(rows, maxlen=0)
    tally.report(version, output)
    if plot and tally.ranking:
        _draw(tally.ranking[0], plot, models.address, reading)


def _draw(row: "Row", path: Path, registry: str, reading: "ReadOptions") -> None:
    """Only an alert carries its own preview. Another spectrum is read again."""
    from broker.view.spectra import SpectrumFiles

    source, record = row
    preview = None if record.explanation else SpectrumFiles(registry, reading).preview(record, source)
    with written_whole(path) as file:
        file.write_bytes(record.plot(preview).image(path.suffix[1:]))
    note(f"Drew {record.spectrum_id} in {path}.")


class Tally:
    """What is told of a run: refusals as they happen, then the top of the ranking and the counts."""

    def __init__(self, top: int, known: "Known | None") -> None:
        self.top, self.known = top, known
        self.left_out = self.forgiven = 0
        self.ranking: list[Row] = []
        self.verdicts: Counter[str] = Counter()
        self.refusals = Refusals()

    def watch(self, chunks: Iterable[list["Row"]]) -> Iterator["Row"]:
        for rows in chunks:
            for source, assessment in rows:
                self.verdicts[assessment.verdict] += 1
                self.forgiven += "forgiving" in assessment.flags
                if rejection := assessment.rejection:
                    # A file may hold many spectra, so the one meant is named too, if it could be read at all.
                    unread = assessment.spectrum_id in source
                    self.refusals.add(source if unread else f"{source} ({assessment.spectrum_id})", rejection)
            kept = list(filter(None, map(self._marked, rows)))
            self.left_out += len(rows) - len(kept)
            candidates = (row for row in kept if row.assessment.verdict != "rejected")
            self.ranking = nsmallest(self.top or 1, [*self.ranking, *candidates], key=_rank)
            yield from kept

    def _marked(self, row: "Row") -> "Row | None":
        """The row with its counterpart in --known, or None if --only-known or --only-unknown leaves it out."""
        if self.known is None or row.assessment.verdict == "rejected":
            return row
        marked = self.known.mark(row.assessment)
        return row._replace(assessment=marked) if marked else None

    def report(self, version: str, output: Path | None) -> None:
        from broker.records.printed import forgiving_advice

        for place, row in enumerate(self.ranking[: self.top], 1):
            print(*map(printable, _lines(place, row)), sep="\n")
        self.refusals.report()
        if self.forgiven:
            note(forgiving_advice(self.forgiven))
        if self.left_out:
            note(f"Left out {self.left_out:,} for what --known says of them. They are still counted below.")
        counts = ", ".join(f"{self.verdicts[verdict]:,} {verdict}" for verdict in VERDICTS if self.verdicts[verdict])
        note(f"Model {version}: {counts or 'no spectra'}." + (f" Wrote {output}." if output else ""))
        if self.verdicts.total() == self.verdicts["rejected"]:
            raise BrokerError("no spectrum could be scored")


def _rank(row: "Row") -> tuple[bool, float]:
    """Spectra that were set aside come after all the others."""
    return row.assessment.verdict not in ("novel", "normal"), row.assessment.p_value or 0


def _lines(place: int, row: "Row") -> Iterator[str]:
    from broker.records.printed import doubt, redshift_words

    assessment = row.assessment
    parts = (
        f"{place:>3}  {assessment.verdict:<6}",
        "" if assessment.p_value is None else f"p={assessment.p_value:.1e}",
        assessment.looks_like and assessment.looks_like + doubt(assessment),
        assessment.spectrum_id,
        redshift_words(assessment),
        "" if assessment.population is None else f"({assessment.population})",
        row.source,
        f"[known: {known.name}, {known.separation:g}\N{DOUBLE PRIME}]" if (known := assessment.known) else "",
    )
    yield "  ".join(filter(None, parts))
    story = assessment.explanation.summary if assessment.explanation else assessment.reason
    if details := "  ".join(filter(None, (story, f"[{', '.join(assessment.flags)}]" if assessment.flags else ""))):
        yield f"     {details}"
