"""Writes this folder's schemas and examples from the code: `make generated`."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from broker.records import avro
from broker.records.alert import Alert
from broker.records.assessment import Assessment, Explanation
from broker.records.epoch import EpochHeader
from broker.records.heartbeat import Heartbeat
from broker.records.preview import Feature, Preview
from broker.records.wire import SpectrumMessage, encode
from broker.stream.kafka.progress import Progress
from broker.stream.rejected.record import RejectedHeaders

FOLDER = Path(__file__).parent
MOMENT = datetime(2026, 3, 1, 4, 30, tzinfo=UTC)
MODEL_VERSION = "example"


def example_spectrum() -> SpectrumMessage:
    """Made up: a smooth continuum with Hα, and a second line where galaxies have none."""
    wavelength = np.arange(3800, 9200, 2.0)
    rest = wavelength / 1.05
    lines = sum(height * np.exp(-(((rest - centre) / 4) ** 2) / 2) for centre, height in [(6564.6, 20), (5550, 40)])
    return SpectrumMessage(
        spectrum_id="example-0001",
        object_id="example-galaxy",
        exposure_id="night1-tile7",
        fiber=42,
        observed_at=MOMENT,
        ra=150.1,
        dec=2.2,
        redshift=0.05,
        redshift_warning=0,
        spectral_class="GALAXY",
        resolution=1500,
        purpose="test",
        metadata={"pipeline": "1.4.0"},
        wavelength=wavelength,
        flux=np.round(4 * (10 * np.minimum(1, (rest / 4800) ** 3) + lines)) / 4,
        ivar=np.full(len(wavelength), 4.0),
    )


def examples() -> dict:
    spectrum = example_spectrum()
    score = Assessment(
        **spectrum.observation(),
        model_version=MODEL_VERSION,
        verdict="novel",
        kind="misfit",
        p_value=0.0004,
        fisher_score=51234.5,
        fisher_score_normalized=3.2,
        cluster=17,
        snr=19.5,
        coverage=0.99,
        explanation=Explanation(
            summary="Excess at 5540–5560 Å",
            features=[Feature(rest=(5540, 5560), observed=(5817, 5838), sign="excess", strength=48.0)],
            preview=Preview(
                wavelength=[5500, 5550, 5600, 5650], flux=[1, 5, 1, None], model=[1] * 4, noise=[0.05] * 3 + [None]
            ),
        ),
    )
    return {
        "spectrum": spectrum,
        "score": score,
        "alert": Alert.of(score, MOMENT).model_copy(update={"issued_at": MOMENT}),
        "heartbeat": Heartbeat(
            role="serve", instance="serve-0-5f3a9c1e", sent_at=MOMENT, model_version=MODEL_VERSION, processed=5000
        ),
        "epoch-header": EpochHeader(**spectrum.observation()),
        "progress": Progress(offset=1208, topic_id="3KvHcOVDRkW0x1zQ9wD7bA"),
        "rejected-headers": RejectedHeaders(
            reason="unreadable",
            detail="the message is empty",
            model_version=MODEL_VERSION,
            origin_topic="spectra",
            origin_partition=3,
            origin_offset=1207,
        ),
    }


def files() -> dict[Path, bytes]:
    contents = {"spectrum.avsc": _json(avro.schema()), "examples/spectrum.avro": encode(example_spectrum())}
    for name, example in examples().items():
        dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        mode = "validation" if name == "spectrum" else "serialization"
        contents[f"{name}.schema.json"] = _json(dialect | example.model_json_schema(mode=mode))
        # A spectrum stays on one line, which is how kcat takes a message.
        text = example.model_dump_json(indent=None if name == "spectrum" else 2)
        contents[f"examples/{name}.json"] = f"{text}\n".encode()
    return {FOLDER / name: content for name, content in contents.items()}


def _json(document: dict) -> bytes:
    return f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode()


if __name__ == "__main__":
    for path, content in files().items():
        path.write_bytes(content)
