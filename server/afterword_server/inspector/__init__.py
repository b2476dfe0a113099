"""The inspector: static files that anyone may fetch. What they show comes from the API, by the caller's rights."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, Request, Response

from afterword_server.errors import Refused

router = APIRouter(include_in_schema=False)

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-cache",  # asked for again each time, so that modules of two releases never meet
    # With Trusted Types and no policy for them, the browser refuses to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
}


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """By name, so that no path of a request ever reaches the disk."""
    folder = Path(__file__).with_name("static")
    paths = (path for path in folder.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(folder).as_posix(): (path.read_bytes(), _TYPES[path.suffix]) for path in paths}


@router.get("/")
async def page(request: Request) -> Response:
    return await file("index.html", request)


@router.get("/inspector/{name:path}")
async def file(name: str, request: Request) -> Response:
    if name not in _files():
        raise Refused(404, "the inspector has no such file")
    content, kind = _files()[name]
    headers = _HEADERS | {"ETag": f'"{sha256(content).hexdigest()[:20]}"'}
    is_known = headers["ETag"] in request.headers.get("if-none-match", "")
    return Response(None, 304, headers) if is_known else Response(content, 200, headers, kind)
