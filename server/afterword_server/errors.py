"""The one shape of every error, and the one way in which an answer is written."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from afterword import errors
from afterword.logs import logger, trace_of

log = logger("afterword.server")

STATUSES = {
    400: ("malformed", "The request cannot be read."),
    401: ("unauthorized", "There is no key or token, or it is unknown, revoked or expired."),
    403: ("forbidden", "The key or token lacks the right."),
    404: ("not_found", "There is no such user, memory, entity or route."),
    405: ("method_not_allowed", "The route takes another method."),
    413: ("too_large", "The body is too long or too deeply nested."),
    415: ("not_json", "The body must be sent as application/json."),
    422: ("invalid_input", "The input cannot be taken. Nothing was changed."),
    429: ("rate_limited", "Too many requests; Retry-After has the seconds to wait."),
    500: ("internal", "The server failed; its log says where."),
    503: ("unavailable", "The database is unavailable; try again."),
}
_CLIENTS = {errors.FlushTimeout: "flush_timeout", errors.DigestFailed: "digest_failed"}


@dataclass(frozen=True)
class Problem:
    """`code` is for programs, and `message` for people."""

    code: str
    message: str


@dataclass(frozen=True)
class Error:
    error: Problem


class Refused(errors.AfterwordError):
    def __init__(self, status: int, message: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(message or STATUSES[status][1])
        self.status, self.retry_after = status, retry_after


def answer(value: Any) -> Response:
    """What the client returns is typed already, so it is not validated again. Declare it as `response_model`."""
    return Response(to_json(value, inf_nan_mode="null"), media_type="application/json")


def failure(error: Exception) -> Response:
    """A message can quote a user, so it goes to the caller and never to the log."""
    match error:
        case Refused(retry_after=None):
            return _shaped(error.status, str(error), {"WWW-Authenticate": "Bearer"} if error.status == 401 else {})
        case Refused():
            return _shaped(error.status, str(error), {"Retry-After": str(math.ceil(error.retry_after or 1))})
        case HTTPException():
            return _shaped(error.status_code, str(error.detail), error.headers)
        case RequestValidationError():
            problems = error.errors()[:5]
            return _shaped(400 if problems[0]["type"] == "json_invalid" else 422, "; ".join(map(_told, problems)))
        case errors.InvalidInput() | errors.ConfigError():
            return _shaped(404 if isinstance(error, errors.NotFound) else 422, str(error))
        case errors.FlushError():
            return _shaped(409, str(error), code=_CLIENTS[type(error)])
        case errors.StoreUnavailable() | errors.StoreVersionError():  # these name the database, and quote no row
            log.warning("store unavailable", extra={"cause": str(error)})
            return _shaped(503, STATUSES[503][1], {"Retry-After": "1"})
    log.error("request failed", extra={"error": trace_of(error)})
    return _shaped(500, STATUSES[500][1])


def _shaped(status: int, message: str, headers: Mapping[str, str] | None = None, code: str = "") -> Response:
    problem = {"code": code or STATUSES.get(status, ("error",))[0], "message": message[:2000]}
    return Response(json.dumps({"error": problem}), status, headers, "application/json")


def _told(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not JSON: {problem['ctx']['error']} at character {problem['loc'][-1]}"
    return f"{'.'.join(map(str, problem['loc'][1:])) or problem['loc'][0]}: {problem['msg']}"
