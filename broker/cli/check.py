"""`novelty-broker check`."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from broker.cli.console import note, progress
from broker.cli.kafka import topic_range, with_optional_connection
from broker.cli.options import DEFAULT_REGISTRY, AlertRate, OptionalPaths, RegistryUrl, Since, Until
from broker.cli.reading import keep_inputs_safe, map_files, reads_files
from broker.cli.starter import registry_or_starter
from broker.support.errors import BrokerError, Rejection
from broker.support.text import printable

if TYPE_CHECKING:
    from broker.spectra.readers.options import ReadOptions
    from broker.spectra.spectrum import Spectrum
    from broker.stream.kafka import Connection
    from broker.stream.kafka.history import TopicRange


@reads_files
@with_optional_connection
def check(
    reading: "ReadOptions",
    connection: "Connection | None",
    paths: OptionalPaths = None,
    since: Since = None,
    until: Until = None,
    registry: RegistryUrl = DEFAULT_REGISTRY,
    model_version: Annotated[str | None, Option(metavar="VERSION", help="Default: the current one.")] = None,
    alert_rate: AlertRate = None,
    marks: Annotated[Path | None, Option(dir_okay=False, help="The viewer's marks: do the interesting alert?")] = None,
    report: Annotated[Path | None, Option(dir_okay=False, help="Write a page with plots to this .html file.")] = None,
    table: Annotated[Path | None, Option(dir_okay=False, help="Write the completeness to this .csv file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print all of it as JSON.")] = False,
    sample: Annotated[int, Option(metavar="N", min=1, help="The most spectra to score.")] = 10_000,
    plantings: Annotated[int, Option(metavar="N", min=100, help="About how many planted copies to score.")] = 3_000,
    seed: Annotated[int, Option(min=0, help="For the sample and the planting.")] = 0,
) -> None:
    """Say whether a model is fit for your spectra, and what it would miss.

    The exit status is 0 if it is fit, and 1 if it is unfit or there are too few spectra to tell.
    """
    from broker.batch.first_run import compile_kernels
    from broker.batch.rows import model_at
    from broker.check import measure
    from broker.check import report as words
    from broker.model.store.registry import Registry
    from broker.support.atomic import written_whole

    paths = paths or []
    topic, models = topic_range(connection, since, until, files=bool(paths)), Registry(registry_or_starter(registry))
    for output in filter(None, (report, table)):
        keep_inputs_safe(output, [*paths, *filter(None, [marks])], reading)
    if report:
        import broker.records.plot  # noqa: F401 (a missing extra is named before the work, not after it)
    model = model_at(models.address, version := models.manifest(model_version).version)
    compile_kernels()
    marked = _marked(marks, paths, reading, topic) if marks else None
    inputs = sampled(paths, reading, topic, sample, seed)
    found = measure.check(
        model, inputs, alert_rate=alert_rate, plantings=plantings, seed=seed, marked=marked, progress=progress
    )
    subject = f"{version} on {'a sample of ' * (found.spectra >= sample)}{found.spectra:,} spectra"
    if as_json:
        print(json.dumps({"model_version": version} | found.model_dump(), indent=1))
    else:
        print(*map(printable, words.lines(found, subject)), sep="\n")
    for path, write in ((report, partial(words.page, subject=subject)), (table, words.table)):
        if path:
            with written_whole(path) as draft:
                draft.write_text(write(found), "utf-8")
            note(f"Wrote {path}.")
    raise Exit(found.verdict != "fit")


def sampled(
    paths: list[Path], reading: "ReadOptions", topic: "TopicRange | None", most: int, seed: int = 0
) -> Iterator["Spectrum | Rejection"]:
    """Up to `most` inputs, with a progress bar. Files and the topic, if both are given, get half each."""
    from broker.check.sampling import sample_files, sample_topic

    most, count = -(-most // 2) if paths and topic else most, 0
    sources: list[Iterable[Spectrum | Rejection]] = [sample_files(paths, reading, most, seed)] if paths else []
    for source in sources + ([sample_topic(topic, most)] if topic else []):
        for item in progress(source, "Scoring", most):
            count += 1
            yield item
    if not count:
        raise BrokerError("there are no spectra to check" + " in that time" * bool(topic))


def _marked(
    marks: Path, paths: list[Path], reading: "ReadOptions", topic: "TopicRange | None"
) -> dict[str, "Spectrum | None"]:
    """The single spectra that were marked interesting. No sample would hold them, so everything is read."""
    from broker.check.sampling import named
    from broker.records.filters import group_of
    from broker.review.marks import read_marks

    records = (mark.record for mark in read_marks(marks) if mark.label == "interesting")
    wanted = {each.spectrum_id for each in records if not group_of(each) and not getattr(each, "change", None)}
    if not wanted:
        note(f"No single spectrum is marked interesting in {marks}.")
        return {}
    found = [*map_files(partial(named, wanted), paths, reading, "Finding marks")] if paths else []
    found += [named(wanted, topic.spectra())] if topic else []
    return dict.fromkeys(sorted(wanted)) | {each.spectrum_id: each for some in found for each in some}
