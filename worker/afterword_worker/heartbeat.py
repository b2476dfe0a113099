"""Telling the fleet that this worker is alive and what troubles it, and renewing its leases."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Connection

from afterword.errors import StoreUnavailable
from afterword.store import fleet, leases
from afterword.store.leases import Lease
from afterword_worker.embedding import Embedding
from afterword_worker.routes import Route
from afterword_worker.services import Services

log = logging.getLogger("afterword.worker")


class Heartbeat:
    """`routes` and `held` are the engine's own, which it changes as it works."""

    def __init__(
        self,
        services: Services,
        specs: list[str],
        routes: Mapping[str, list[Route]],
        held: Collection[Lease],
        embedding: Embedding,
    ) -> None:
        self.services, self._specs, self._routes, self._held, self._embedding = services, specs, routes, held, embedding
        self.outages: dict[str, str] = {}  # the database or Redis, and the cause

    def report(self) -> dict[str, Any]:
        routes = (route for some in self._routes.values() for route in some)
        paused = {(route.provider.model.name, cause) for route in routes for cause in route.causes}
        return {
            "specs": self._specs,
            "in_flight": len(self._held),
            "paused": [{"model": model, "cause": cause} for model, cause in sorted(paused)],
            "outages": dict(self.outages),
            "embedder": self._embedding.report(),
        }

    def note(self, service: str, error: Exception | None) -> None:
        """Log an outage when it begins and when it ends, not at every try."""
        if error is None and service in self.outages:
            del self.outages[service]
            log.info("outage over", extra={"service": service})
        elif error is not None:
            cause = str(error) if isinstance(error, StoreUnavailable) else type(error).__name__
            if service not in self.outages:
                log.warning("outage", extra={"service": service, "cause": cause})
            self.outages[service] = cause

    async def keep_beating(self) -> None:
        """Also as soon as a pause or an outage begins or ends, so that `status` shows it."""
        interval = min(self.services.settings.lease_seconds / 3, 5)
        last, told = time.monotonic(), self._troubles()
        while True:
            await asyncio.sleep(min(interval / 2, 0.5))
            if told != self._troubles() or time.monotonic() - last >= interval or "database" in self.outages:
                last, told = time.monotonic(), self._troubles()
                try:
                    await self.beat()
                    self.note("database", None)
                except StoreUnavailable as error:
                    self.note("database", error)

    async def beat(self) -> None:
        held, report, seconds = list(self._held), self.report(), self.services.settings.lease_seconds

        def beat(connection: Connection) -> None:
            leases.renew(connection, held, seconds)
            fleet.beat(connection, self.services.worker_id, report, min(seconds, 15))

        await self.services.write_first(beat)

    def _troubles(self) -> object:
        return self.report() | {"in_flight": None}
