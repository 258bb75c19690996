import json
from datetime import UTC, datetime

from broker.records.wire import encode
from broker.spectra.simulate import simulate
from broker.stream.rejected import record as rejected
from broker.stream.rejected.record import RejectedHeaders
from broker.stream.rejected.replay import RejectedFilter, replay
from broker.stream.service import scoring
from broker.support.errors import Cause, Rejection
from tests.parts import run
from tests.rig.kafka import produce, read_all, recreate_topic
from tests.rig.service import drain, masked

SPECTRA = list(simulate(3))


def refuse_all(kafka, registry, monkeypatch):
    """As a model with another grid would."""

    def refuse(spectrum, assessment, message):
        return scoring.Result(rejection=Rejection(Cause.LOW_COVERAGE, "outside the grid"))

    with monkeypatch.context() as patch:
        patch.setattr(scoring, "_result", refuse)
        patch.setattr(scoring.Scorer, "trial", lambda *_: None)
        drain(kafka, registry)


def listed(*options):
    return [json.loads(line) for line in run("rejected", "list", "--json", *options).stdout.splitlines()]


def test_list_by_reason_and_time(kafka, registry):
    assert "No rejected inputs" in run("rejected", "list").stderr
    produce(kafka, "spectra", [b"junk"], key=b"evil\x1b[2J\nname")
    drain(kafka, registry)
    between = datetime.now(UTC).isoformat()
    produce(kafka, "spectra", [encode(masked(SPECTRA[0]))])
    produce(kafka, "rejected", [b"from a stranger"])
    drain(kafka, registry)

    result = run("rejected", "list")
    assert len(result.stdout.splitlines()) == 2
    assert "\x1b" not in result.stdout
    assert "2 rejected: 1 unreadable, 1 no_good_pixels" in result.stderr
    assert [entry["spectrum_id"] for entry in listed("--reason", "no_good_pixels")] == [SPECTRA[0].spectrum_id]
    assert [entry["reason"] for entry in listed("--until", between)] == ["unreadable"]
    assert [entry["reason"] for entry in listed("--since", between)] == ["no_good_pixels"]


def test_replay_scores_each_spectrum_once_however_often_it_is_run(kafka, registry, monkeypatch):
    produce(kafka, "spectra", [*map(encode, SPECTRA), b"junk"])
    replay = ["rejected", "replay", "--reason", "low_coverage"]
    refuse_all(kafka, registry, monkeypatch)
    assert run(*replay).stdout == "3 sent again\n"
    refuse_all(kafka, registry, monkeypatch)
    assert run(*replay).stdout == "3 sent again, 3 repeated\n"
    drain(kafka, registry)
    assert run(*replay).stdout == "0 sent again, 6 already scored\n"
    assert sorted(each.key().decode() for each in read_all(kafka, "scores")) == sorted(s.spectrum_id for s in SPECTRA)


def test_an_omitted_copy_is_replayed_from_its_origin(kafka, registry, monkeypatch):
    monkeypatch.setattr(rejected, "COPY_BYTES", 100)
    produce(kafka, "spectra", [b"junk", encode(SPECTRA[0]), b"junk"], partition=2)
    refuse_all(kafka, registry, monkeypatch)
    assert run("rejected", "replay", "--reason", "low_coverage").stdout == "1 sent again\n"
    drain(kafka, registry)
    assert [each.key().decode() for each in read_all(kafka, "scores")] == [SPECTRA[0].spectrum_id]


def test_a_reason_of_a_later_release_can_be_listed(kafka):
    headers = RejectedHeaders(
        reason="a_new_reason", detail="", model_version="v9", origin_topic="t", origin_partition=0, origin_offset=0
    )
    produce(kafka, "rejected", [b"x"], headers=[(name, str(value)) for name, value in headers])
    assert [entry["reason"] for entry in listed("--reason", "A_new_reason,invalid")] == ["a_new_reason"]


def test_another_message_at_the_origins_offset_is_not_replayed(kafka, registry, monkeypatch):
    monkeypatch.setattr(rejected, "COPY_BYTES", 100)
    produce(kafka, "spectra", [b"x" * 200], key=b"lost", partition=0)
    drain(kafka, registry)
    recreate_topic(kafka, "spectra")
    produce(kafka, "spectra", [encode(SPECTRA[0])], key=b"another", partition=0)
    assert replay(kafka, RejectedFilter()) == {"no longer in Kafka": 1}
