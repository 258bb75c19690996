"""The viewer's addresses, and the guards in front of them."""

from base64 import b64encode
from hashlib import sha256
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from broker.records.filters import Finding
from broker.records.preview import Preview
from broker.review.findings import finding_id
from broker.review.marks import Amendment, MarkFile
from broker.review.shortlist import shortlist_page
from broker.review.targets import Target, choose_targets, marks_table, shortlisted, target_list
from broker.support.errors import BrokerError, describe
from broker.support.extras import needs_extra
from broker.view import answers
from broker.view.access import Access, is_from_own_page
from broker.view.selection import PageQuery
from broker.view.shelf import Shelf
from broker.view.sources import Source

HEALTH_PATH = "/healthz"
MOST_BODY_BYTES = 25_000
# Plotly adds its rules by script to an empty <style>, so that one inline style is allowed.
_EMPTY_STYLE = f"'sha256-{b64encode(sha256().digest()).decode()}'"
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

Body = TypeVar("Body", bound=BaseModel)


class _NewMark(Amendment):
    id: str
    spectrum_id: str = ""
    """It finds the record if a new model has given it another identifier since the page showed it."""


class _Undo(BaseModel):
    id: str
    number: int = Field(ge=0, lt=2**63)


class Routes:
    def __init__(self, shelf: Shelf, source: Source, marks: MarkFile, access: Access) -> None:
        self._shelf, self._source, self._marks, self._access = shelf, source, marks, access
        with needs_extra("view"):
            plotly = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
        static = StaticFiles(packages=[("broker.view", "static")], html=True)
        routes = [
            Route(HEALTH_PATH, self.health),
            Route("/api/list", self.listing),
            Route("/api/alert", self.detail),
            Route("/api/mark", self.mark, methods=["POST"]),
            Route("/api/undo", self.undo, methods=["POST"]),
            Route("/alerts.csv", self.targets),
            Route("/shortlist.html", self.shortlist),
            Route("/marks.csv", self.all_marks),
            Route("/plotly.js", lambda request: static.file_response(plotly, plotly.stat(), request.scope)),
            Mount("/", static),
        ]
        self.app = Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, self._guard)])

    async def _guard(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        response: Response
        if request.scope["path"] != HEALTH_PATH and not self._access.may_read(request):
            refusal = "unknown host name: start the viewer with --allowed-host NAME"
            response = PlainTextResponse(refusal, HTTPStatus.FORBIDDEN)
        else:
            try:
                response = await answer(request)
            except BrokerError as error:
                response = PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)
        response.headers.update(_HEADERS)
        return response

    def health(self, _: Request) -> Response:
        if self._source.state == "stopped":
            return PlainTextResponse("stopped", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok")

    def listing(self, request: Request) -> Response:
        source = self._source
        # Read first, so that the page is never told that a source is complete beside a list that is not.
        status = {"name": source.name, "state": source.state, "unreadable": source.unreadable}
        news = answers.listing(self._shelf, self._marks, request.query_params)
        return _json(news | {"source": status, "user": self._access.user(request)})

    def detail(self, request: Request) -> Response:
        wanted = request.query_params.get("id", "")
        return _json(answers.detail(self._shelf, self._source, self._marks.read(), self._held(wanted)))

    async def mark(self, request: Request) -> Response:
        user, mark = self._writer(request), await _body(request, _NewMark)

        def write() -> dict[str, object]:
            record = self._held(mark.id if mark.id in self._shelf else self._shelf.alert_of.get(mark.spectrum_id, ""))
            return {
                "id": finding_id(record),
                "number": self._marks.amend(record, self._own_preview(record), user, mark),
            }

        return _json(await run_in_threadpool(write))

    async def undo(self, request: Request) -> Response:
        user, undo = self._writer(request), await _body(request, _Undo)
        await run_in_threadpool(self._marks.undo, undo.number, user, undo.id)
        return _json({})

    def targets(self, request: Request) -> Response:
        return Response(target_list(self._targets(request)), media_type="text/csv")

    def shortlist(self, request: Request) -> Response:
        def preview_of(brief: Finding) -> Preview | None:
            held = self._shelf.whole(finding_id(brief))
            return (held and self._own_preview(held)) or self._marks.preview_of(brief)

        page = shortlist_page(self._targets(request), preview_of)
        return Response(page, media_type="text/html", headers={"Content-Disposition": "attachment"})

    def all_marks(self, _: Request) -> Response:
        return Response(marks_table(self._marks.read()), media_type="text/csv")

    def _targets(self, request: Request) -> list[Target]:
        selection, marks = PageQuery.exact(request.query_params), self._marks.read()
        if "all_nights" in request.query_params:
            return shortlisted(marks, self._shelf.with_notice)
        return choose_targets(selection.records(self._shelf, marks), marks, selection.where, selection.labels)

    def _held(self, wanted: str) -> Finding:
        if record := self._shelf.whole(wanted):
            return record
        raise HTTPException(HTTPStatus.NOT_FOUND, "no alert with this address has arrived here")

    def _own_preview(self, record: Finding) -> Preview | None:
        drawn = answers.drawing(self._shelf, self._source, record)
        return drawn.preview if drawn.of is record else None

    def _writer(self, request: Request) -> str:
        if not is_from_own_page(request):
            raise HTTPException(HTTPStatus.FORBIDDEN, "only the viewer's own page can write marks")
        if user := self._access.user(request):
            return user
        raise HTTPException(HTTPStatus.FORBIDDEN, "read-only: beyond loopback, marks need a --trusted-proxy")


async def _body(request: Request, shape: type[Body]) -> Body:
    body = b""
    async for part in request.stream():
        if len(body := body + part) > MOST_BODY_BYTES:
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        raise BrokerError(describe(error)) from None


def _json(content: object) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")
