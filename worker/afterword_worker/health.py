"""The worker's HTTP endpoints: /health, /ready, /live and /metrics."""

from contextlib import suppress
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from afterword.errors import ConfigError, StoreUnavailable
from afterword.store import status
from afterword.store.backlog import Scope
from afterword_worker.engine import Engine


async def serve(engine: Engine, host: str, port: int) -> web.AppRunner:
    async def live(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(_: web.Request) -> web.Response:
        is_ready = engine.is_ready and "database" not in engine.heartbeat.outages
        return web.json_response({"status": "ok" if is_ready else "not ready"}, status=200 if is_ready else 503)

    async def health(_: web.Request) -> web.Response:
        report: dict[str, Any] = engine.heartbeat.report()
        is_well = engine.is_ready and not report["paused"] and not report["outages"]
        return web.json_response({"status": "ok" if is_well else "degraded", **report}, status=200 if is_well else 503)

    async def metrics(_: web.Request) -> web.Response:
        own, report = engine.services.metrics, engine.heartbeat.report()
        own.in_flight.set(report["in_flight"])
        for name in {provider.model.name for provider in engine.providers}:
            own.paused.labels(name).set(any(pause["model"] == name for pause in report["paused"]))
        load = None
        with suppress(StoreUnavailable):
            load = None if "database" in engine.heartbeat.outages else await engine.services.read(status.load, Scope())
        for key, gauge in own.queue.items():  # a stale figure would mislead an autoscaler
            gauge.set(getattr(load, key) or 0 if load else float("nan"))
        return web.Response(body=generate_latest(own.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes(web.get(f"/{handler.__name__}", handler) for handler in (live, ready, health, metrics))
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        await runner.cleanup()
        raise ConfigError(f"cannot serve health on {host}:{port}: {error.strerror}") from None
    return runner
