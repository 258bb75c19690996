import socket

import pytest

from broker import BrokerError
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.settings import command_line_settings

NOWHERE = "127.0.0.1:1"  # Never contacted: these settings are only read, or refused.


def test_the_option_overrides_the_environment_which_overrides_the_file(tmp_path, monkeypatch):
    file = tmp_path / "kafka.properties"
    file.write_bytes(b"\xef\xbb\xbf# site\r\n\r\nclient.id = file\r\nlinger.ms=1\r\nsasl.password=a=b#c\r\nacks=1\r\n")
    monkeypatch.setenv("NOVELTY_BROKER_KAFKA_CONFIG", str(file))
    monkeypatch.setenv("NOVELTY_BROKER_KAFKA_LINGER_MS", "2")
    monkeypatch.setenv("NOVELTY_BROKER_KAFKA_ACKS", "0")
    monkeypatch.setenv("NOVELTY_BROKER_KAFKA_OPTION", "acks=all")
    assert Connection(NOWHERE).settings() == {
        "client.id": "file",
        "linger.ms": "2",
        "sasl.password": "a=b#c",
        "acks": "all",
    }


def test_a_secret_is_read_from_its_file_each_time(tmp_path, monkeypatch):
    monkeypatch.setenv("NOVELTY_BROKER_KAFKA_SASL_PASSWORD_FILE", str(tmp_path / "password"))
    connection = Connection(NOWHERE, settings={"sasl.oauthbearer.assertion.file": "kept"})
    for password in ["old", "new"]:
        (tmp_path / "password").write_text(password + "\n")
        assert connection.settings() == {"sasl.password": password, "sasl.oauthbearer.assertion.file": "kept"}


@pytest.mark.parametrize("entry", ["sasl.password=hunter2", "sasl.oauthbearer.client.secret=hunter2", "hunter2"])
def test_a_secret_on_the_command_line_is_refused_and_not_echoed(entry):
    with pytest.raises(BrokerError) as refusal:
        command_line_settings([entry])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "value"), [("isolation.level", "read_uncommitted"), ("enable.auto.commit", "true"), ("no.such", "1")]
)
def test_settings_that_are_unknown_or_would_break_delivery_are_refused_by_name(name, value):
    with pytest.raises(BrokerError, match=name):
        Connection(NOWHERE, settings={name: value}).consumer("group")


@pytest.mark.parametrize("password", ["1e5", "null", '["a"]', "{}", " A_b "])
def test_a_password_in_the_environment_stays_as_it_is(password, monkeypatch):
    monkeypatch.setenv("NOVELTY_BROKER_KAFKA_SASL_PASSWORD", password)
    assert Connection(NOWHERE).settings() == {"sasl.password": password}


@pytest.mark.parametrize("settings", [{"sasl.username": "a", "sasl.password": "b"}, {"security.protocol": "SASL_SSL"}])
def test_a_missing_mechanism_is_named(settings):
    with pytest.raises(BrokerError, match=r"sasl\.mechanism is missing: set NOVELTY_BROKER_KAFKA_SASL_MECHANISM"):
        Connection(NOWHERE, settings=settings).check()


def test_topic_names(monkeypatch):
    monkeypatch.setenv("NOVELTY_BROKER_TOPIC_PREFIX", "desi.")
    monkeypatch.setenv("NOVELTY_BROKER_TOPIC", "spectra=coadds")
    assert [Connection.of(NOWHERE).topic(role) for role in ("spectra", "alerts")] == ["coadds", "desi.alerts"]
    with pytest.raises(BrokerError, match="no topic role 'alert'"):
        Connection(NOWHERE, topics={"alert": "a"})
    with pytest.raises(BrokerError, match="of its own"):
        Connection(NOWHERE, topics={"rejected": "desi.spectra"})


def test_an_unreachable_kafka_gets_one_plain_message(capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(BrokerError, match=f"cannot reach Kafka at {address}"):
            Connection(address).check(seconds=1)
    assert capfd.readouterr().err == ""


def test_a_settings_file_or_secret_that_is_not_text_is_named(tmp_path):
    (keystore := tmp_path / "client.p12").write_bytes(b"0\x82\n\xfe")
    for options in ({"config_file": keystore}, {"settings": {"sasl.password.file": keystore}}):
        with pytest.raises(BrokerError, match=r"client\.p12 is not UTF-8 text"):
            Connection(NOWHERE, **options).settings()
