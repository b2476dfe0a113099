"""The socket and the HTTP server around the application."""

import re
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from afterword import ConfigError

_UPGRADE = re.compile(rb"\r\nupgrade: *h2c(?=\r\n|$)", re.I)
MAX_HEAD_BYTES = 2**18
GRACE_SECONDS = 4  # with a worker's 25 s, still within the 30 s that platforms allow after SIGTERM


class _Protocol(HttpToolsProtocol):
    """httptools would gather an endless request line or header, from anyone, before the application sees it.

    It would also drop the body of a request that offers HTTP/2, as Java's client does by default.
    """

    _head: int | None = 0  # None while a body is read

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            if self._head > MAX_HEAD_BYTES:
                return self.send_400_response(f"the request line and headers are longer than {MAX_HEAD_BYTES:,} bytes")
            self._head += len(data)
            head, *rest = data.partition(b"\r\n\r\n")
            data = b"".join((_UPGRADE.sub(b"", head), *rest))
        return super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}; see --host and --port") from None


def server_for(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="on",
        http=_Protocol,
        ws="none",
        log_config=None,
        access_log=False,  # it would hold the queries; the gate writes its own
        server_header=False,
        timeout_keep_alive=95,  # longer than a load balancer's, which would otherwise send into a closing connection
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)
