"""One row of results for each input."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from broker.batch.first_run import compile_kernels
from broker.model.frozen import Model
from broker.model.store.registry import load_model
from broker.records.alert import Alert
from broker.records.assessment import Assessment
from broker.spectra.readers.formats import stem
from broker.spectra.readers.walk import Chunk
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError, Cause, Rejection
from broker.support.isolation import isolating


class Row(NamedTuple):
    source: str
    assessment: Assessment

    def record(self) -> dict[str, Any]:
        """The score record as JSON. A novel one has its alert's fields too, and so is a valid alert."""
        alert = Alert.of(self.assessment).model_dump(mode="json") if self.assessment.verdict == "novel" else {}
        return {"source": self.source} | self.assessment.model_dump(mode="json") | alert


@lru_cache(maxsize=2)  # an old and a new version, when they are compared
def model_at(registry: str, version: str) -> Model:
    """A worker loads the model once, instead of receiving it with every chunk."""
    return load_model(registry, version)


def score_chunk(
    chunk: Chunk, *, registry: str, version: str, alert_rate: float | None, familiar_only: bool = False
) -> list[Row]:
    model, inputs = model_at(registry, version), list(chunk.read())
    if spectra := [item for _, item in inputs if isinstance(item, Spectrum)]:
        compile_kernels()
    assessments = iter(assess_safely(model.familiar_only if familiar_only else model, spectra, alert_rate))
    return [
        Row(source, next(assessments) if isinstance(item, Spectrum) else _rejected(stem(Path(source)), item, model))
        for source, item in inputs
    ]


def assess_safely(model: Model, spectra: list[Spectrum], alert_rate: float | None) -> list[Assessment]:
    """An unexpected error rejects the spectrum behind it, and does not cost a run of millions.

    If a good spectrum fails too, the fault lies with the machine or the install, and the run stops.
    """

    def failed(spectrum: Spectrum, error: Exception) -> Assessment:
        if isinstance(error, BrokerError):  # in the options, not in the spectrum
            raise error
        try:
            model.assess(model.specimens(), alert_rate=1)
        except Exception as own:
            raise BrokerError(f"model {model.version} fails on a spectrum known to be good: {own!r}") from own
        return _rejected(spectrum.spectrum_id, Rejection(Cause.INTERNAL_ERROR, repr(error)), model)

    return isolating(partial(model.assess, alert_rate=alert_rate), spectra, failed)


def _rejected(name: str, rejection: Rejection, model: Model) -> Assessment:
    return Assessment(spectrum_id=name, model_version=model.version, verdict="rejected", reason=str(rejection))
