"""`novelty-broker models compare`."""

import json
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from broker.cli.check import sampled
from broker.cli.console import progress
from broker.cli.kafka import topic_range, with_optional_connection
from broker.cli.options import DEFAULT_REGISTRY, AlertRate, RegistryUrl, Since, Until
from broker.cli.reading import Refusals, map_files, reads_files
from broker.cli.score import VERDICTS
from broker.support.errors import BrokerError
from broker.support.text import printable

if TYPE_CHECKING:
    from broker.model.store.registry import Registry
    from broker.spectra.readers.options import ReadOptions
    from broker.stream.kafka import Connection

SAMPLE, PLANTINGS = 3_000, 1_500  # for each version's check
_VERSION = re.compile(r"v?\d+(-[0-9a-f]+)?")


@reads_files
@with_optional_connection
def compare_versions(
    reading: "ReadOptions",
    connection: "Connection | None",
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="VERSION|PATH",
            help="The old and the new version, by default the current and the newest; then files or folders.",
        ),
    ] = None,
    since: Since = None,
    until: Until = None,
    registry: RegistryUrl = DEFAULT_REGISTRY,
    alert_rate: AlertRate = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many lost and how many gained alerts to print.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every lost and gained alert.")] = False,
) -> None:
    """Say which of two versions is the better, and how their alerts differ on the same spectra."""
    from broker.batch.rows import model_at
    from broker.batch.versions import Difference, chunk_difference, difference
    from broker.check.measure import check
    from broker.check.versions import better
    from broker.model.store.registry import Registry

    names = [word for word in arguments or () if _VERSION.fullmatch(word) and not Path(word).exists()]
    paths = [Path(word) for word in arguments or () if word not in names]
    if absent := [path for path in paths if not path.exists()]:
        raise BrokerError(f"{absent[0]} is no version, file or folder")
    topic, models = topic_range(connection, since, until, files=bool(paths)), Registry(registry)
    versions = _versions(models, names)
    found = difference(topic.spectra(), models.address, versions, alert_rate) if topic else Difference()
    work = partial(chunk_difference, registry=models.address, versions=versions, rate=alert_rate)
    for part in map_files(work, paths, reading, "Scoring") if paths else ():
        found += part
    refusals = Refusals()
    for refusal in found.refused:
        refusals.add(*refusal)
    refusals.report()
    if not found.pairs:
        raise BrokerError("no spectrum could be scored")
    # A higher alert rate always catches more, so both are checked at one.
    rate = models.manifest(versions[0]).recipe.alert_rate if alert_rate is None else alert_rate
    checks = {
        version: check(
            model_at(models.address, version),
            sampled(paths, reading, topic, SAMPLE),
            alert_rate=rate,
            plantings=PLANTINGS,
            progress=progress,
        )
        for version in versions
    }
    report = found.report(versions) | dict(zip(("better", "why"), better(checks), strict=True))
    print(json.dumps(report, indent=1) if as_json else "\n".join(map(printable, _lines(report, top))))


def _versions(registry: "Registry", names: list[str]) -> tuple[str, str]:
    """If the newest is current already, it is compared with the one before."""
    if len(names) > 2:
        raise BrokerError(f"compare takes two versions, not {len(names)}")
    known, current = registry.versions(), registry.manifest().version
    if len(known) < 2:
        raise BrokerError(f"{registry.name} has only {current}: train another version to compare it with")
    names = names or (known[-2:] if current == known[-1] else known[-1:])
    old, new = (registry.manifest(name).version for name in [current, *names][-2:])
    if old == new:
        raise BrokerError(f"{old} would be compared with itself: name two versions")
    return old, new


def _lines(report: dict[str, Any], top: int) -> list[str]:
    sides = old, new = report["old"], report["new"]
    rows = {f"{report['spectra']:,} spectra": [side["version"] for side in sides]}
    rows["alert rate"] = [f"{side['alert_rate']:.2%}" for side in sides]
    for name in sorted(old["populations"] | new["populations"]):
        found = (side["populations"].get(name) for side in sides)
        rows[f"  {name}"] = [
            f"{each['alert_rate']:.2%} of {each['judged']:,}" if each else "no model" for each in found
        ]
    for verdict in VERDICTS:
        if any(verdict in side["verdicts"] for side in sides):
            rows[verdict] = [f"{side['verdicts'].get(verdict, 0):,}" for side in sides]
    width = max(map(len, rows))
    lines = [f"{name:{width}}{left:>20}{right:>20}" for name, (left, right) in rows.items()]
    lines += ["", f"Alert under both: {report['alert_in_both']:,}"]
    for title, side in (("Lost", old), ("Gained", new)):
        only = side["alert_only_here"]
        lines.append(f"{title}, alert only under {side['version']}: {len(only):,}")
        lines += [
            f"  {each['spectrum_id']}  {_outcome(each, 'old')} -> {_outcome(each, 'new')}  {each['summary']}"
            for each in only[:top]
        ]
        lines += [f"  and {len(only) - top:,} more"] * (len(only) > top > 0)
    return [
        *lines,
        "",
        f"Better: {report['better'] or 'neither, as far as these spectra tell'}. That is because {report['why']}.",
    ]


def _outcome(change: dict[str, Any], side: str) -> str:
    verdict = change[f"{side}_verdict"]
    return f"p={change[f'{side}_p_value']:.1e}" if verdict in ("novel", "normal") else str(verdict)
