"""Training spectra from the stream, sorted by what the broker made of them."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import islice
from pathlib import Path

from broker.errors import BrokerError, Rejection
from broker.model.assessment import Assessment
from broker.model.frozen import BATCH
from broker.model.recipe import Recipe
from broker.model.registry import Registry
from broker.model.shards import Shard, write_shard
from broker.model.training import write_shards
from broker.spectra.spectrum import Spectrum
from broker.stream.history import TopicRange, read_group_alert
from broker.stream.lookout import Sighting
from broker.stream.lookouts import Lookouts, read_score
from broker.stream.window import identity

log = logging.getLogger(__name__)


class Verdicts:
    """What `serve` and `watch` have said of the spectra, by identifier."""

    def __init__(self) -> None:
        self.scored: set[str] = set()
        self.alerted: set[str] = set()
        self.faulty: set[str] = set()
        self.faulty_exposures: set[str] = set()

    def read(self, stretch: TopicRange, registry: Registry) -> None:
        """An alert lists only the members that a group had then, so the scores are searched again for the rest."""
        lookouts, onwards = Lookouts(registry, self._sighted), stretch._replace(until=None)
        for message in onwards.messages("scores"):
            if (record := read_score(message.value())) and record.purpose == "science":
                self.add(record)
                if record.embedding:
                    lookouts.add(record)
        lookouts.finish()
        for alert in map(read_group_alert, onwards.messages("alerts")):
            if alert and alert.group and alert.purpose == "science":
                members = [member.spectrum_id for member in alert.group.members]
                self._add_group(members, alert.kind == "instrument", alert.group.exposure_id)

    def add(self, record: Assessment) -> None:
        self.scored.add(record.spectrum_id)
        if record.verdict == "novel":
            self.alerted.add(record.spectrum_id)
        elif record.verdict == "artefact":
            self.faulty.add(record.spectrum_id)

    def _sighted(self, sighting: Sighting) -> None:
        finding, members = sighting.finding, sighting.members
        exposure = members[0].exposure_id if finding.exposure else None
        self._add_group([member.spectrum_id for member in members], finding.instrument, exposure)

    def _add_group(self, members: list[str], instrument: bool, exposure: str | None) -> None:
        (self.faulty if instrument else self.alerted).update(members)
        self.faulty_exposures.update(filter(None, [exposure]))


def topic_shards(stretch: TopicRange, registry: Registry, recipe: Recipe, folder: Path) -> list[Shard]:
    """Shards of a stretch of the spectra topic, without artefacts and repeats, and with its alerts marked."""
    verdicts, left_out = Verdicts(), Counter[str]()
    verdicts.read(stretch, registry)
    shards = write_shards(
        _wanted(_judged(stretch, registry, verdicts, left_out), verdicts, left_out), folder, recipe, verdicts.alerted
    )
    if not (shards or left_out):
        raise BrokerError(f"the topic {stretch.connection.topic('spectra')} holds no spectra from that time")
    alerted = sum(int(shard.read("rows")["alerted"].sum()) for shard in shards)
    log.info("%d spectra of the stream alerted, alone or in a group, and are not taken as ordinary", alerted)
    return [*shards, write_shard([], folder / "account", recipe).model_copy(update={"left_out": dict(left_out)})]


def _judged(stretch: TopicRange, registry: Registry, verdicts: Verdicts, left_out: Counter[str]) -> Iterator[Spectrum]:
    """The readable spectra. Those that `serve` has not reached are first scored here, if there is a model."""
    inputs, model = (item for _, item in stretch.spectra()), None
    while some := list(islice(inputs, BATCH)):
        left_out.update(str(item.cause) for item in some if isinstance(item, Rejection))
        spectra = [item for item in some if isinstance(item, Spectrum)]
        waiting = [each for each in spectra if each.purpose == "science" and each.spectrum_id not in verdicts.scored]
        if waiting and (model := model or (registry.load() if registry.current() else None)):
            for assessment in model.assess(waiting):
                verdicts.add(assessment)
        yield from spectra


def _wanted(spectra: Iterator[Spectrum], verdicts: Verdicts, left_out: Counter[str]) -> Iterator[Spectrum]:
    seen: set[Hashable] = set()
    for spectrum in spectra:
        if spectrum.purpose != "science":
            left_out[f"marked {spectrum.purpose}"] += 1
        elif spectrum.spectrum_id in verdicts.faulty or spectrum.exposure_id in verdicts.faulty_exposures:
            left_out["artefact"] += 1
        elif identity(spectrum) in seen:
            left_out["repeat"] += 1
        else:
            seen.add(identity(spectrum))
            yield spectrum
