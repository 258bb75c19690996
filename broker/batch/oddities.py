"""The oddities of a training set, as rows of a score file."""

from collections.abc import Iterable
from heapq import nsmallest

from broker.batch.rows import Row
from broker.model.manifest import Manifest


def strangest(chunks: Iterable[list[Row]], manifest: Manifest) -> list[Row]:
    """Of each population, as many alerts as training found oddities, the strangest first."""
    wanted = {each.name: each.oddities for each in manifest.populations}
    kept: dict[str, list[Row]] = {name: [] for name in wanted}
    for rows in chunks:
        for name, count in wanted.items():
            alerts = [row for row in rows if row.assessment.verdict == "novel" and row.assessment.population == name]
            kept[name] = nsmallest(count, kept[name] + alerts, key=_p_value)
    return sorted((row for rows in kept.values() for row in rows), key=_p_value)


def _p_value(row: Row) -> float:
    return row.assessment.p_value or 0
