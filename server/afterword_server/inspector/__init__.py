"""The inspector: static files that anyone may fetch. What they show comes from the API, by the caller's rights."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, Response

from afterword_server.errors import Refused

router = APIRouter(include_in_schema=False)

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types and no policy for them, the browser refuses to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
}


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """By their addresses, so that no path of a request ever reaches the disk.

    All but the page are under a hash of them all. So a browser keeps them, and modules of two releases never meet.
    """
    folder = Path(__file__).with_name("static")
    found = {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.suffix in _TYPES}
    release = sha256(b"".join(found.values())).hexdigest()[:12]
    page = found.pop(folder / "index.html").replace(b"RELEASE", release.encode())
    parts = {f"{release}/{p.relative_to(folder).as_posix()}": (data, _TYPES[p.suffix]) for p, data in found.items()}
    return parts | {"": (page, _TYPES[".html"])}


@router.get("/")
async def page() -> Response:
    content, kind = _files()[""]
    return Response(content, headers=_HEADERS, media_type=kind)


@router.get("/inspector/{name:path}")
async def file(name: str) -> Response:
    if not name or name not in _files():
        raise Refused(404, "the inspector has no such file; reload the page")
    content, kind = _files()[name]
    return Response(content, headers=_HEADERS | {"Cache-Control": "max-age=31536000, immutable"}, media_type=kind)
