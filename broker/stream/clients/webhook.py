"""Alerts posted to a chat channel, in the form that Slack's incoming webhooks take."""

import html
import json
import logging
import re
from collections import Counter
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from threading import Event
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from broker.records.filters import Finding
from broker.records.printed import one_line
from broker.support.errors import BrokerError
from broker.support.text import printable

log = logging.getLogger(__name__)

# A message interrupts people, so only the strongest tenth of alerts at the default rate is worth one.
DEFAULT_MAX_P = 0.001
LINES_IN_FULL = 10
# Slack cuts a message off at 40,000 characters, and takes about one message a second.
MAX_CHARACTERS = 35_000
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 300.0
TIMEOUT_SECONDS = 10.0
_WORTH_RETRYING = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}
# Checked before use, because the HTTP client's complaints about an odd address quote it.
_ADDRESS = re.compile(r"https?://([a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|\[[0-9a-f:]+\])(:\d{1,5})?([/?][!-~]*)?", re.I | re.A)


class _NoRedirects(HTTPRedirectHandler):
    """Following a redirect turns the POST into a GET, which would succeed with the alerts left behind."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    """One channel. Its address is its password, so no message or log shows it."""

    def __init__(self, url: str, stop: Event) -> None:
        if not _ADDRESS.fullmatch(url.strip()):
            raise BrokerError("the webhook must be an http:// or https:// address, without spaces or a user name")
        self._url = url.strip()
        self._stop = stop
        self._opener = build_opener(_NoRedirects)

    def send(self, records: Sequence[Finding]) -> bool:
        """Post the records, trying until the receiver has them. False if told to stop before that."""
        return all(map(self._deliver, messages(records)))

    def _deliver(self, text: str) -> bool:
        body = {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
        request = Request(self._url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                self._opener.open(request, timeout=TIMEOUT_SECONDS).close()
                return True
            except HTTPError as refusal:
                refusal.close()
                problem = f"answered HTTP {refusal.code}"
                if refusal.code < HTTPStatus.INTERNAL_SERVER_ERROR and refusal.code not in _WORTH_RETRYING:
                    raise BrokerError(f"the webhook {problem}: check its address and start again") from None
                if (asked := refusal.headers.get("Retry-After", "")).isdecimal():
                    pause = min(max(pause, float(asked)), LONGEST_PAUSE_SECONDS)
            except (OSError, HTTPException) as error:
                problem = f"cannot be reached ({type(getattr(error, 'reason', error)).__name__})"
            log.warning("the webhook %s; trying again in %.0f s", problem, pause)
            if self._stop.wait(pause):
                return False
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def messages(records: Sequence[Finding]) -> list[str]:
    """The records as one message, or as several if one would be cut off. Every record is named."""
    texts = [""]
    for part in map(_inert, _digest(records)):
        if texts[-1] and len(texts[-1]) + len(part) > MAX_CHARACTERS:
            texts.append("")
        texts[-1] += part
    return [text.strip() for text in texts]


def _digest(records: Sequence[Finding]) -> list[str]:
    """Notices and the strongest records in full, then the names of the rest."""
    ranked = sorted(records, key=lambda record: (record.kind != "instrument", record.p_value is None, record.p_value))
    parts = [f"{one_line(record)}\n" for record in ranked[:LINES_IN_FULL]]
    if rest := ranked[LINES_IN_FULL:]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(r.kind or "other" for r in ranked).most_common())
        parts = [f"{len(ranked)} at once ({kinds}). The strongest:\n", *parts, f"And {len(rest)} more:"]
        parts += [f" {printable(record.spectrum_id)}{'(suspect)' * _is_suspect(record)}" for record in rest]
    return parts


def _is_suspect(record: Finding) -> bool:
    return getattr(record, "instrument_notice", None) is not None


def _inert(text: str) -> str:
    """Slack reads <...> as a link or mention. Its kin read @name and [text](url), which a hidden space breaks."""
    return html.escape(text, quote=False).replace("@", "@\u200b").replace("](", "]\u200b(")
