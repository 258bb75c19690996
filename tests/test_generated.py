"""What `make generated` writes must match the code, and must be usable without it."""

import json
from io import BytesIO
from runpy import run_path

import avro.io
import avro.schema
import jsonschema
import pytest

from broker.records.wire import decode
from tests.parts import ROOT

SCHEMAS = ROOT / "schemas"
FILES = run_path(f"{SCHEMAS}/generate.py")["files"]() | run_path(f"{ROOT}/docs/generate.py")["files"]()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_it_has_not_drifted(path):
    assert path.read_bytes() == FILES[path], "run `make generated`"


@pytest.mark.parametrize("name", ["spectrum", "score", "alert", "heartbeat", "rejected-headers"])
def test_each_example_meets_its_schema(name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_bytes())
    jsonschema.validate(json.loads((SCHEMAS / f"examples/{name}.json").read_bytes()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({}, schema)


def test_apaches_own_library_agrees_on_the_fingerprint_and_the_bytes():
    schema = avro.schema.parse((SCHEMAS / "spectrum.avsc").read_text())
    message = (SCHEMAS / "examples/spectrum.avro").read_bytes()
    assert message[:10] == b"\xc3\x01" + schema.fingerprint()
    record = avro.io.DatumReader(schema).read(avro.io.BinaryDecoder(BytesIO(message[10:])))
    rewritten = BytesIO()
    avro.io.DatumWriter(schema).write(record | {"spectrum_id": "other"}, avro.io.BinaryEncoder(rewritten))
    assert decode(message[:10] + rewritten.getvalue()).observation() == decode(message).observation() | {
        "spectrum_id": "other"
    }
