"""The server as an ASGI application."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy import select
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route

from afterword import AfterwordError, Memory
from afterword_server import inspector
from afterword_server.callers import COOKIE, HEADER, Callers
from afterword_server.errors import STATUSES, Error, answer, failure
from afterword_server.gate import Gate
from afterword_server.mcp import HEADERS, McpApp
from afterword_server.routes import browse, methods, signing, special

_MCP_HEADERS = ("Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name")
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "A key, or a token for one user."},
    "cookie": {"type": "apiKey", "in": "cookie", "name": COOKIE, "description": "From /v1/sign-in."},
    "header": {
        "type": "apiKey",
        "in": "header",
        "name": HEADER,
        "description": "Any value; no other site can send it.",
    },
}


@dataclass(frozen=True)
class Health:
    status: str


class _Server(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            document = super().openapi()
            document["components"]["securitySchemes"] = _SCHEMES
            document["security"] = [{"bearer": []}, {"cookie": [], "header": []}]
            answers = [operation["responses"] for path in document["paths"].values() for operation in path.values()]
            for schema in _schemas_in(answers, document["components"]["schemas"], set()):
                schema["required"] = list(schema.get("properties", ()))  # an answer has its defaults too
        return super().openapi()


def create_app(memory: Memory[Any]) -> FastAPI:
    """`memory` gives the database and the settings; each key brings its own tenant. The caller closes it."""
    mcp = McpApp()
    app = _Server(
        title="Afterword",
        version=version("afterword"),
        summary="Memory for LLM agents.",
        docs_url=None,  # both pages would load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        lifespan=mcp.lifespan,
        telemetry={"tracing": False, "logs": False},  # they would hold queries and what was refused
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.callers = Callers(memory)
    app.state.exports = CapacityLimiter(max(memory._settings.pool_size // 2, 1))  # the rest stay free for agents
    errors: dict[int | str, Any] = {code: {"model": Error, "description": text} for code, (_, text) in STATUSES.items()}
    for module in (methods, special, signing, browse):
        app.include_router(module.router, responses=errors)
    app.include_router(inspector.router)
    app.router.routes.append(Route("/mcp", mcp, methods=["POST"]))

    @app.get("/health", response_model=Health, responses={503: errors[503]}, openapi_extra={"security": []})
    def health() -> Response:
        """Whether the server reaches its database."""
        memory._database.read(lambda connection: connection.scalar(select(1)))
        return answer(Health("ok"))

    async def refuse(_: Request, error: Exception) -> Response:
        return failure(error)

    for kind in (AfterwordError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refuse)
    settings = memory._settings.server
    app.add_middleware(Gate, app.state.callers, memory._settings)
    if settings.allowed_origins:  # for tokens alone: neither the cookie nor its header is allowed
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Idempotency-Key", *_MCP_HEADERS, *HEADERS.values()],
            expose_headers=["Retry-After"],
        )
    return app


def _schemas_in(node: Any, schemas: dict[str, Any], seen: set[str]) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and (name := str(node.get("$ref", "")).rpartition("/")[2]) and name not in seen:
        seen.add(name)
        yield (node := schemas[name])
    for inner in list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _schemas_in(inner, schemas, seen)
