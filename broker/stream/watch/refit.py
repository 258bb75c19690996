"""Training spectra from the stream, sorted by what the broker made of them."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from broker.detect.groups.candidate import MIN_MEMBERS
from broker.model.frozen import BATCH
from broker.model.recipe import Recipe, Selection
from broker.model.store.registry import Registry
from broker.model.training.shards import Shard, unwanted, write_shard, write_shards
from broker.records.assessment import Assessment
from broker.spectra.instruments import survey_name
from broker.spectra.objects import Objects
from broker.spectra.spectrum import Spectrum
from broker.stream.kafka.history import TopicRange, read_group_alert
from broker.stream.watch.finder import GroupFinder, read_score
from broker.stream.watch.report import GroupReport
from broker.support.errors import BrokerError, Rejection

log = logging.getLogger(__name__)


class Verdicts:
    """What `serve` and `watch` have said of the spectra, by identifier."""

    def __init__(self, stretch: TopicRange, registry: Registry) -> None:
        self.alerted: set[str] = set()
        self.faulty: set[str] = set()
        self.faulty_exposures: set[tuple[str, str | None]] = set()
        """Each with its survey."""
        # An alert lists only the members that its group had then, so the scores are searched again for the rest.
        finder = GroupFinder(registry, self._add_report)
        for record in (each for each in _records(stretch, registry) if each.purpose == "science"):
            if record.verdict in ("novel", "artefact"):
                (self.alerted if record.verdict == "novel" else self.faulty).add(record.spectrum_id)
            if record.embedding:
                finder.add(record)
        finder.finish()
        for alert in map(read_group_alert, stretch._replace(until=None).messages("alerts")):
            if alert and alert.group and alert.purpose == "science":
                members = [member.spectrum_id for member in alert.group.members]
                self._add_group(members, alert.kind == "instrument", alert.survey, alert.group.exposure_id)

    def _add_report(self, report: GroupReport) -> None:
        members = [member.spectrum_id for member in report.members]
        self._add_group(members, report.instrument, report.members[0].survey, report.exposure_id)
        if report.streamwide and not report.candidate.flag:  # It spoils whole exposures, though it blames none.
            exposures = Counter((survey_name(each.survey), each.exposure_id) for each in report.members)
            self.faulty_exposures.update(key for key, count in exposures.items() if key[1] and count >= MIN_MEMBERS)

    def _add_group(self, members: list[str], instrument: bool, survey: str | None, exposure_id: str | None) -> None:
        (self.faulty if instrument else self.alerted).update(members)
        if exposure_id:
            self.faulty_exposures.add((survey_name(survey), exposure_id))


def topic_shards(stretch: TopicRange, registry: Registry, recipe: Recipe, folder: Path) -> list[Shard]:
    """Shards of a stretch of the spectra topic, without artefacts and repeats, and with its alerts marked."""
    stretch = stretch.pinned()  # so that both readings see the same
    verdicts, left_out = Verdicts(stretch, registry), Counter[str]()
    shards = write_shards(_wanted(stretch, recipe.selection, verdicts, left_out), folder, recipe, verdicts.alerted)
    if not (shards or left_out):
        raise BrokerError(f"the topic {stretch.connection.topic('spectra')} holds no spectra from that time")
    alerted = sum(int(shard.read("rows")["alerted"].sum()) for shard in shards)
    log.info("%d spectra of the stream alerted, alone or in a group, and are not taken as ordinary", alerted)
    return [*shards, write_shard([], folder / "account", recipe).model_copy(update={"left_out": dict(left_out)})]


def _records(stretch: TopicRange, registry: Registry) -> Iterator[Assessment]:
    """The score records. Spectra that `serve` has not reached are scored here, if there is a model yet."""
    scored = set()
    for message in stretch._replace(until=None).messages("scores"):
        if record := read_score(message.value()):
            scored.add(record.spectrum_id)
            yield record
    waiting = (item for _, item in stretch.spectra() if isinstance(item, Spectrum) and item.spectrum_id not in scored)
    model = None
    while (model or registry.current()) and (some := list(islice(waiting, BATCH))):
        model = model or registry.load()
        yield from model.assess(some)


def _wanted(
    stretch: TopicRange, selection: Selection, verdicts: Verdicts, left_out: Counter[str]
) -> Iterator[Spectrum]:
    seen = Objects()
    for _, item in stretch.spectra(left_out):
        if isinstance(item, Rejection):
            left_out[str(item.cause)] += 1
        elif reason := unwanted(item, selection):
            left_out[reason] += 1
        elif (
            item.spectrum_id in verdicts.faulty
            or (survey_name(item.survey), item.exposure_id) in verdicts.faulty_exposures
        ):
            left_out["artefact"] += 1
        elif seen.find(item) is not None:
            left_out["repeat"] += 1
        else:
            if item.redshift is not None:  # Otherwise it will be refused, and a later one may do.
                seen.add(item)
            yield item
