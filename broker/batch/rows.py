"""One row of results for each input."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from broker.errors import Rejection
from broker.model.assessment import Assessment
from broker.model.frozen import Model
from broker.model.registry import load_model
from broker.spectra.readers.formats import stem
from broker.spectra.readers.walk import Chunk
from broker.spectra.spectrum import Spectrum
from broker.stream.alert import Alert


class Row(NamedTuple):
    source: str
    assessment: Assessment

    def record(self) -> dict[str, Any]:
        """The score record as JSON. A novel one has its alert's fields too, and so is a valid alert."""
        alert = Alert.of(self.assessment).model_dump(mode="json") if self.assessment.verdict == "novel" else {}
        return {"source": self.source} | self.assessment.model_dump(mode="json") | alert

    def cells(self) -> dict[str, Any]:
        """The record as single values, which a table can hold."""
        assessment, explanation = self.assessment, self.assessment.explanation
        cells = vars(assessment) | {
            "source": self.source,
            "flags": " ".join(assessment.flags),
            "observed_at": assessment.observed_at and assessment.observed_at.isoformat(),
            "metadata": json.dumps(assessment.metadata) if assessment.metadata else None,
            "summary": explanation and explanation.summary,
        }
        for feature in explanation.features[:1] if explanation else ():
            cells["feature_first"], cells["feature_last"] = feature.rest
            cells |= {"feature_sign": feature.sign, "feature_strength": feature.strength, "feature_line": feature.line}
        return cells


@lru_cache(maxsize=1)
def model_at(registry: str, version: str) -> Model:
    """A worker loads the model once, instead of receiving it with every chunk."""
    return load_model(registry, version)


def score_chunk(chunk: Chunk, *, registry: str, version: str, alert_rate: float | None) -> list[Row]:
    inputs = list(chunk.read())
    spectra = (item for _, item in inputs if isinstance(item, Spectrum))
    assessments: Iterator[Assessment] = iter(model_at(registry, version).assess(spectra, alert_rate))
    return [
        Row(source, _unread(source, item, version) if isinstance(item, Rejection) else next(assessments))
        for source, item in inputs
    ]


def _unread(source: str, rejection: Rejection, version: str) -> Assessment:
    return Assessment(spectrum_id=stem(Path(source)), model_version=version, verdict="rejected", reason=str(rejection))
