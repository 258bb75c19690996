import re
import signal
import subprocess
from collections import Counter

import pytest

from broker.stream.kafka.reader import Reader
from tests.parts import COMMAND, run, shared
from tests.rig.kafka import create_topic, read_all, wait_until


def keys(kafka):
    return Counter(message.key() for message in read_all(kafka, "spectra"))


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_push_says_what_kafka_confirmed_and_can_be_finished(kafka, interruption):
    files = sorted(shared("data/sdss/galaxies").iterdir())[:150]
    slowly = ["-X", "queue.buffering.max.messages=1", "-X", "linger.ms=200"]
    with subprocess.Popen([*COMMAND, "push", *files, *slowly], stdout=subprocess.PIPE, text=True) as process:
        with Reader(kafka, [kafka.topic("spectra")]) as reader:
            wait_until(reader.read)
        process.send_signal(interruption)
        confirmed, skip = map(int, re.findall(r"\d+", process.stdout.read()))
    assert process.returncode == 130
    assert 0 < confirmed == skip == keys(kafka).total() < 150
    assert f"Sent {150 - skip} spectra" in run("push", *files, "--skip", skip).stdout
    assert list(keys(kafka).values()) == [1] * 150


def test_a_refusal_by_kafka_is_accounted_for_too(kafka):
    small = create_topic(kafka, {"max.message.bytes": "1000"})
    result = run("push", shared("data/formats/sdss"), "--topic", f"spectra={small}", check=False)
    assert (result.returncode, re.findall(r"\d+", result.stdout)) == (1, ["0", "0"])
    assert "max.message.bytes" in result.stderr
