"""The user's Kafka settings, from a file, the environment and the command line."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings, SettingsConfigDict

from broker.support.errors import BrokerError

Config = Mapping[str, Any]

PREFIX = "NOVELTY_BROKER_"
_SECRET = re.compile(r"password|passphrase|secret|key\.pem|oauthbearer\.config")


class Environment(BaseSettings):
    """The NOVELTY_BROKER_* variables that Python clients share with the commands."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="_", env_nested_max_split=1, env_ignore_empty=True
    )

    topic_prefix: str = ""
    topic: str = ""
    kafka: dict[str, str] = {}
    """Every NOVELTY_BROKER_KAFKA_* variable. `config` and `option` stand for the commands' options."""

    def librdkafka(self) -> dict[str, str]:
        return {name.replace("_", "."): value for name, value in self.kafka.items() if name not in ("config", "option")}


def gather(config_file: Path | str | None, given: Config) -> dict[str, Any]:
    """The file's settings, then the environment's, then those given. The last wins."""
    lines = map(str.strip, _text(config_file).splitlines()) if config_file else ()
    from_file = pairs([line for line in lines if line and line[0] != "#"], str(config_file))
    layers = (from_file, Environment().librdkafka(), given)
    return dict(_read_if_file(name, value) for layer in layers for name, value in layer.items())


def security_defaults(settings: Config) -> Config:
    """Credentials or certificates mean TLS by default. librdkafka would ignore them and speak plain text."""
    families = {name.partition(".")[0] for name in settings}
    implied = "sasl_ssl" if "sasl" in families else "ssl" if "ssl" in families else "plaintext"
    uses_sasl = str(settings.get("security.protocol", implied)).lower().startswith("sasl")
    # Unless told otherwise, librdkafka assumes Kerberos.
    if uses_sasl and not any(name.startswith(("sasl.mechanism", "sasl.kerberos")) for name in settings):
        choices = "SCRAM-SHA-512, SCRAM-SHA-256, PLAIN or OAUTHBEARER"
        raise BrokerError(f"the Kafka setting sasl.mechanism is missing: set {variable('sasl.mechanism')} to {choices}")
    return {"security.protocol": implied}


def variable(setting: str) -> str:
    """The environment variable of a librdkafka setting."""
    return f"{PREFIX}KAFKA_{setting.upper().replace('.', '_')}"


def pairs(entries: list[str], source: str) -> dict[str, str]:
    """NAME=VALUE entries. A faulty one is not echoed, since it may be a secret."""
    if not all("=" in entry for entry in entries):
        raise BrokerError(f"{source}: each entry must be NAME=VALUE")
    return {name.strip(): value.strip() for name, value in (entry.split("=", 1) for entry in entries)}


def command_line_settings(entries: list[str]) -> dict[str, str]:
    """Settings from --kafka-option, which every user of the machine can read in the process list."""
    settings = pairs(entries, "--kafka-option")
    for name in settings:
        if _SECRET.search(name) and not name.endswith(".file"):
            raise BrokerError(f"{name} is a secret: set {variable(name)}, or name a file with {name}.file=PATH")
    return settings


def _read_if_file(name: str, value: Any) -> tuple[str, Any]:
    # librdkafka's own settings that end in ".file" all belong to OAuth assertions.
    if name.endswith(".file") and (".assertion." not in name or "passphrase" in name):
        return name.removesuffix(".file"), _text(value).rstrip("\r\n")
    return name, value


def _text(path: Path | str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise BrokerError(f"{path} is not UTF-8 text") from None
