"""What every request passes first. /v1 and /mcp are closed here, before a body is read or a route is chosen."""

import logging
import time
from urllib.parse import unquote_to_bytes

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterword.config import Settings
from afterword_server import shortcut
from afterword_server.access import caller_of
from afterword_server.callers import Callers
from afterword_server.errors import Refused, failure
from afterword_server.limits import SMALL_BODY, InFlight, read_body

log = logging.getLogger("afterword.server")

SIGN_IN = "/v1/sign-in"
_HEADERS = {  # unless the route sets its own
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
}


class Gate:
    def __init__(self, app: ASGIApp, callers: Callers, settings: Settings) -> None:
        self._app, self._callers, self._most = app, callers, settings.server.max_body_bytes
        self._shortcut, self._in_flight = shortcut.Shortcut(settings.pool_size), InFlight()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send) if scope["type"] == "lifespan" else None
        started, status = time.perf_counter(), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, own = message["status"], list(message.get("headers", ()))
                names = {name for name, _ in own}
                message["headers"] = own + [pair for pair in _HEADERS.items() if pair[0] not in names]
            await send(message)

        try:
            with self._in_flight.one_of((headers := Headers(scope=scope)).get("authorization", "")):
                await self._answer(scope, await self._admit(scope, headers, receive), receive, sending)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = failure(error)
            if not status:  # otherwise the answer stays unfinished, and the server drops the connection
                await response(scope, receive, sending)
        if log.isEnabledFor(logging.INFO) and scope["path"] != "/health":
            _log(scope, status, time.perf_counter() - started)
        return None

    async def _answer(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        is_load = (scope["method"], scope["path"]) == ("POST", shortcut.PATH)
        quick = await self._shortcut.load(caller_of(scope), body) if is_load else None
        await (quick or self._app)(scope, _replayed(body, receive), send)

    async def _admit(self, scope: Scope, headers: Headers, receive: Receive) -> bytes:
        """Returns the body."""
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_api, most = path.startswith("/v1"), min(self._most, SMALL_BODY)
        if (is_api and path != SIGN_IN) or path.startswith("/mcp"):
            caller = scope["afterword.caller"] = await self._callers.admit(scope, headers, cookies=is_api)
            most = self._most if caller.user_id is None else most
        try:
            unquote_to_bytes(scope["query_string"]).decode()
        except UnicodeDecodeError:  # replacing the bytes could make two people's ids the same
            raise Refused(400, "the query is not percent-encoded UTF-8") from None
        if is_api and scope["method"] == "POST" and scope["query_string"]:  # ignoring a user_id would widen the call
            raise Refused(422, "a POST takes its arguments in the body, and none in the query")
        body = await read_body(receive, headers.get("content-length", ""), most)
        if is_api and body and not headers.get("content-type", "").lower().startswith("application/json"):
            raise Refused(415, "send the body with `Content-Type: application/json`")
        return body


def _replayed(body: bytes, receive: Receive) -> Receive:
    waiting = [body]

    async def again() -> Message:
        return {"type": "http.request", "body": waiting.pop()} if waiting else await receive()

    return again


def _log(scope: Scope, status: int, seconds: float) -> None:
    """The route as it is declared, since a path or a query is the caller's own text."""
    caller, route = scope.get("afterword.caller"), getattr(scope.get("route"), "path", None)
    route = route or (scope["path"] if scope["path"] in (shortcut.PATH, "/mcp") else None)
    fields = {"route": route, "status": status, "ms": round(seconds * 1000, 1), "key": caller and caller.grant.root}
    log.info("request", extra=fields)
