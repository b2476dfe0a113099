"""`afterword serve`: the one place where the server and the worker meet."""

import gc
import ipaddress
import logging
from contextlib import ExitStack
from typing import Any

import click

from afterword import ConfigError, Memory
from afterword.config import Settings, load_settings
from afterword.store import keys
from afterword_worker.cli import lasting, options
from afterword_worker.cli.keys import DEFAULT_PORT, new_link
from afterword_worker.worker import Worker

log = logging.getLogger("afterword.server")


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), envvar="PORT", help=f"Also PORT.  [default: {DEFAULT_PORT}]")
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1, and 0.0.0.0 if PORT gives the port]")
@options.default_spec
@click.option("--worker/--no-worker", default=None, help="Digest in this process too.  [default: without Redis]")
@lasting.log_format
def serve(port: int | None, host: str | None, worker: bool | None, log_format: str | None, **spec: Any) -> None:
    """Serve the HTTP API, MCP and the inspector. SIGTERM or Ctrl-C lets requests and calls in flight finish."""
    from afterword_server.app import create_app
    from afterword_server.running import listen, server_for

    settings = load_settings(**spec)
    on_a_platform = click.get_current_context().get_parameter_source("port") is click.core.ParameterSource.ENVIRONMENT
    host = host or ("0.0.0.0" if on_a_platform else "127.0.0.1")
    # uvicorn takes the signals over, and raises them again when it is done.
    with lasting.until_stopped(log_format), ExitStack() as stack:
        digesting = _worker(settings, spec) if (not settings.redis_url if worker is None else worker) else None
        listener = stack.enter_context(listen(host, DEFAULT_PORT if port is None else port))
        memory = stack.enter_context(Memory._of(settings))
        is_new = all(key.kind == "link" for key in memory._database.read(keys.listed, None))
        server = server_for(create_app(memory))
        if digesting:
            stack.enter_context(digesting)
            digesting._ended.add_done_callback(lambda _: setattr(server, "should_exit", True))
        _announce(memory, *listener.getsockname()[:2], is_new=is_new, digests=bool(digesting))
        gc.freeze()
        server.run([listener])
        if digesting and digesting._ended.done():  # a server that looks well while nothing is digested is worse
            digesting._ended.result()


def _worker(settings: Settings, spec: dict[str, Any]) -> Worker | None:
    try:
        return Worker(**spec)
    except ConfigError as error:
        if any(own.model for own in settings.specs.values()) or not str(error).startswith("no model is set"):
            raise
    log.warning(
        "no model is set, so turns are stored but nothing is digested; give one with --model or AFTERWORD_MODEL"
    )
    return None


def _announce(memory: Memory[Any], host: str, port: int, *, is_new: bool, digests: bool) -> None:
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    log.info("listening", extra={"url": url, "worker": digests})
    if is_new and ipaddress.ip_address(host).is_loopback:
        click.echo(
            f"Sign in with this link, which works once, for 15 minutes:\n\n  {new_link(memory._database, url)}\n"
        )
        click.echo("`afterword keys link` prints another, and `afterword keys create NAME` makes an application's key.")
    elif is_new:
        log.warning("there are no keys, so nobody can call; `afterword keys create NAME` makes one")
