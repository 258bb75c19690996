"""Alerts posted to a chat channel, in the form that Slack's incoming webhooks take."""

import html
import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any, Self
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

from urllib3 import BaseHTTPResponse, PoolManager, ProxyManager, Retry, make_headers
from urllib3.exceptions import InvalidHeader, LocationParseError, MaxRetryError
from urllib3.util import parse_url

from broker.records.assessment import Flag
from broker.records.filters import Finding
from broker.records.printed import one_line
from broker.support.errors import BrokerError
from broker.support.text import printable

log = logging.getLogger(__name__)

# A message interrupts people, so only the strongest tenth of alerts at the default rate is worth one.
DEFAULT_MAX_P = 0.001
DEFAULT_NOT_LIKE = ("star", "wrong_redshift")
"""These are real, but hardly anyone would follow them up."""
LINES_IN_FULL = 10
MAX_BYTES = 2_000
"""Discord refuses a message of more characters. Other services allow more, and none counts more than the bytes."""
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 300.0
TIMEOUT_SECONDS = 10.0
TRIES_IN_A_ROUND = 100
"""urllib3 retries by recursion, so an endless outage takes one round after another."""
_WORTH_RETRYING = {408, 429, *range(500, 600)}
_MESSAGE_REFUSED = {400, 413, 415, 422}
# Checked before use, because the HTTP client's complaints about an odd address quote it.
_ADDRESS = re.compile(r"https?://([a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|\[[0-9a-f:]+\])(:\d{1,5})?([/?][!-~]*)?", re.I | re.A)


class _StoppedError(Exception):
    """The stop came during a pause."""


class _Retry(Retry):
    """urllib3's retries, with pauses that are logged and that a stop cuts short."""

    def __init__(self, stop: Event, **policy: Any) -> None:
        super().__init__(**policy)
        self._stop = stop

    def new(self, **changes: Any) -> Self:
        return super().new(stop=self._stop, **changes)

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        pause = max(FIRST_PAUSE_SECONDS, self.get_backoff_time())
        with suppress(InvalidHeader):
            pause = min(max(pause, (response and self.get_retry_after(response)) or 0), LONGEST_PAUSE_SECONDS)
        cause = type(self.history[-1].error).__name__  # Its text would show the address.
        problem = f"answered HTTP {response.status}" if response else f"cannot be reached ({cause})"
        log.warning("the webhook %s; trying again in %.0f s", problem, pause)
        if self._stop.wait(pause):
            raise _StoppedError


class Webhook:
    """One channel. Its address is its password, so no message or log shows it."""

    def __init__(self, url: str, stop: Event) -> None:
        if not _ADDRESS.fullmatch(url := url.strip()) or not _parses(url):
            raise BrokerError("the webhook must be an http:// or https:// address, without spaces or a user name")
        logging.getLogger("urllib3").propagate = False  # It logs the address.
        retries = _Retry(
            stop,
            total=TRIES_IN_A_ROUND,
            allowed_methods=None,
            status_forcelist=_WORTH_RETRYING,
            respect_retry_after_header=False,
            backoff_factor=FIRST_PAUSE_SECONDS,
            backoff_max=LONGEST_PAUSE_SECONDS,
        )
        # A redirect may turn the POST into a GET, which would succeed with the alerts left behind.
        self._post = partial(_pool(url).request, "POST", url, retries=retries, redirect=False, timeout=TIMEOUT_SECONDS)

    def send(self, records: Sequence[Finding], *, in_order: bool = False) -> bool:
        """Post the records, trying until the receiver has them. False if told to stop before that."""
        try:
            for text in messages(records, in_order=in_order):
                self._deliver(text)
        except _StoppedError:
            return False
        return True

    def _deliver(self, text: str) -> None:
        body = {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
        response = None
        while not response:
            with suppress(MaxRetryError):
                response = self._post(json=body)
        if not 200 <= response.status < 300:
            advice = "it must take Slack's form of message (for Discord, end its address in /slack)"
            advice = advice if response.status in _MESSAGE_REFUSED else "check its address"
            raise BrokerError(f"the webhook answered HTTP {response.status}: {advice}. The alerts wait in Kafka")


def _parses(url: str) -> bool:
    with suppress(LocationParseError):
        return bool(parse_url(url).host)
    return False


def _pool(url: str) -> PoolManager:
    """It goes through the proxy that the environment names, if any."""
    target = parse_url(url)
    if not (proxy := getproxies().get(target.scheme or "")) or proxy_bypass(target.netloc or ""):
        return PoolManager()
    address = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    return ProxyManager(
        address.url, proxy_headers=make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    )


def messages(records: Sequence[Finding], *, in_order: bool = False) -> list[str]:
    """The records as one message, or as several if one would be too long. Every record is named.

    Notices come first. The rest follow by strength, unless they are `in_order` already.
    """
    by_strength = records if in_order else sorted(records, key=_weakness)
    ranked = sorted(by_strength, key=lambda record: record.kind != "instrument")
    texts = [""]
    for whole in map(_inert, _digest(ranked)):
        part = whole.encode()[:MAX_BYTES].decode(errors="ignore")
        if len((texts[-1] + part).encode()) > MAX_BYTES:
            texts.append("")
        texts[-1] += part
    return [text.strip() for text in texts]


def _weakness(record: Finding) -> tuple[bool, bool, float | None]:
    """A flood from a survey that the model does not know must not push the others out of the lines in full."""
    return record.p_value is None, Flag.FORGIVING in record.flags, record.p_value


def _digest(ranked: Sequence[Finding]) -> list[str]:
    """The first records in full, then the names of the rest."""
    parts = [f"{one_line(record)}\n" for record in ranked[:LINES_IN_FULL]]
    if rest := ranked[LINES_IN_FULL:]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(r.kind or "other" for r in ranked).most_common())
        parts = [f"{len(ranked)} at once ({kinds}). The strongest:\n", *parts, f"And {len(rest)} more:"]
        parts += [f" {printable(record.spectrum_id)}{'(suspect)' * _is_suspect(record)}" for record in rest]
    return parts


def _is_suspect(record: Finding) -> bool:
    return getattr(record, "instrument_notice", None) is not None


def _inert(text: str) -> str:
    """Slack reads <...> as a link or mention. Others read @name and [text](url), which a hidden space breaks."""
    return html.escape(text, quote=False).replace("@", "@\u200b").replace("](", "]\u200b(")
