import time
from collections import Counter

from broker.records.wire import encode
from broker.spectra.simulate import simulate
from broker.stream.kafka.history import WRONG_CLOCK, TopicRange
from broker.stream.kafka.times import parse_time
from tests.parts import run
from tests.rig.kafka import produce


def write(kafka, *minutes):
    for minute in minutes:
        produce(kafka, "spectra", [b"%d" % minute], partition=0, timestamp=int(1000 * (time.time() + 60 * minute)))


def read(stretch):
    left_out = Counter()
    return [int(message.value()) for message in stretch.messages("spectra", left_out)], left_out


def test_spectra_from_a_sender_with_a_wrong_clock_are_used_or_counted(kafka):
    write(kafka, -200, -50, 30, -90, -40, -5)
    pinned = TopicRange(kafka, parse_time("1h")).pinned()
    write(kafka, -1)
    assert read(pinned) == ([-50, 30, -40, -5], {WRONG_CLOCK: 1})
    assert read(pinned._replace(until=parse_time("20m"))) == ([-50, -40], {WRONG_CLOCK: 2})


def test_train_uses_spectra_whose_senders_clock_is_ahead(kafka, tmp_path):
    messages = list(map(encode, simulate(90, seed=1)))
    produce(kafka, "spectra", messages[:60])
    produce(kafka, "spectra", messages[60:], timestamp=int(1000 * (time.time() + 1800)))
    assert "90 spectra" in run("train", "--since", "1h", "--registry", tmp_path).stdout
