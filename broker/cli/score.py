"""`novelty-broker score`."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import partial
from heapq import nsmallest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.console import note
from broker.cli.options import DEFAULT_REGISTRY, AlertRate, Cluster, Paths, RegistryUrl
from broker.cli.reading import Refusals, map_files, reads_files
from broker.errors import BrokerError
from broker.text import printable

if TYPE_CHECKING:
    from broker.batch.rows import Row
    from broker.spectra.readers.options import ReadOptions

VERDICTS = ("novel", "normal", "artefact", "out_of_scope", "rejected")


@reads_files
def score(
    paths: Paths,
    reading: "ReadOptions",
    registry: RegistryUrl = DEFAULT_REGISTRY,
    output: Annotated[
        Path | None,
        Option(dir_okay=False, help="Write a row for each input to a .csv, .parquet, .fits or .jsonl file."),
    ] = None,
    alert_rate: AlertRate = None,
    model_version: Annotated[
        str | None, Option(metavar="VERSION", help="The model to score with. Default: the current one.")
    ] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many of the most novel spectra to print.")] = 10,
    cluster: Cluster = None,
) -> None:
    """Score spectrum files without Kafka, and print the most novel."""
    from broker.batch.rows import score_chunk
    from broker.batch.writers import write_rows
    from broker.model.registry import Registry
    from broker.parallel import on_cluster

    if output:
        _keep_inputs_safe(output, paths, reading)
    version = Registry(registry).manifest(model_version).version
    everywhere = registry if "://" in registry else str(Path(registry).expanduser().absolute())
    work = partial(score_chunk, registry=everywhere, version=version, alert_rate=alert_rate)
    tally = Tally(top)
    with on_cluster(cluster):
        rows = tally.watch(map_files(work, paths, reading, "Scoring", leave_out=output))
        if output:
            write_rows(output, rows)
        else:
            deque(rows, maxlen=0)
    tally.report(version, output)


def _keep_inputs_safe(output: Path, paths: list[Path], reading: "ReadOptions") -> None:
    """Earlier scores may be replaced, but not a spectrum or a catalogue."""
    from broker.spectra.readers.walk import Chunk
    from broker.spectra.spectrum import Spectrum

    if not output.exists():
        return
    named = any(output.samefile(path) for path in (*paths, reading.catalog) if path)
    among_inputs = any(output.resolve().is_relative_to(path.resolve()) for path in paths)
    if named or (among_inputs and any(isinstance(item, Spectrum) for _, item in Chunk((output,), reading).read())):
        raise BrokerError(f"{output} is an input, and --output would overwrite it")


class Tally:
    """What is told of a run: refusals as they happen, then the top of the ranking and the counts."""

    def __init__(self, top: int) -> None:
        self.top = top
        self.ranking: list[Row] = []
        self.verdicts: Counter[str] = Counter()
        self.refusals = Refusals()

    def watch(self, chunks: Iterable[list["Row"]]) -> Iterator["Row"]:
        for rows in chunks:
            for source, assessment in rows:
                self.verdicts[assessment.verdict] += 1
                if rejection := assessment.rejection:
                    self.refusals.add(source, rejection)
            ranked = (row for row in rows if row.assessment.verdict in ("novel", "normal"))
            self.ranking = nsmallest(self.top, [*self.ranking, *ranked], key=lambda row: row.assessment.p_value or 0)
            yield from rows

    def report(self, version: str, output: Path | None) -> None:
        for rank, (source, assessment) in enumerate(self.ranking, 1):
            print(printable(
                f"{rank:>3}  {assessment.verdict:<6}  p={assessment.p_value:.1e}  {assessment.spectrum_id}  "
                f"z={assessment.redshift:.4f}  {source}"
                + (f"  [{', '.join(assessment.flags)}]" if assessment.flags else "")
            ))  # fmt: skip
            if assessment.explanation:
                print(printable(f"     {assessment.explanation.summary}"))
        self.refusals.report()
        counts = ", ".join(f"{self.verdicts[verdict]:,} {verdict}" for verdict in VERDICTS if self.verdicts[verdict])
        note(f"Model {version}: {counts or 'no spectra'}." + (f" Wrote {output}." if output else ""))
        if self.verdicts.total() == self.verdicts["rejected"]:
            raise BrokerError("no spectrum could be scored")
