"""The socket and the HTTP server around the application."""

import socket

import uvicorn
from starlette.types import ASGIApp

from afterword import ConfigError

GRACE_SECONDS = 4  # with a worker's 25 s, still within the 30 s that platforms allow after SIGTERM


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}; see --host and --port") from None


def server_for(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,  # it would hold the queries; the gate writes its own
        server_header=False,
        timeout_keep_alive=95,  # longer than a load balancer's, which would otherwise send into a closing connection
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)
