"""The running worker: it sweeps SQL for due work, keeps many jobs in flight, and renews their leases."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from afterword.config import ModelSettings
from afterword.errors import ConfigError, StoreUnavailable
from afterword.store import embeddings, fleet, leases, specs
from afterword.store.leases import Claim, Lease, LeaseLost
from afterword_worker.digest import Job
from afterword_worker.embedding import Embedding
from afterword_worker.plan import Plan
from afterword_worker.routes import Gate, Provider, Route, choose
from afterword_worker.services import Services
from afterword_worker.upkeep import keep_up

if TYPE_CHECKING:
    from afterword_worker.consumer import Consumer

log = logging.getLogger("afterword.worker")

DRAIN_SECONDS = 20


class Engine:
    def __init__(self, services: Services, plans: dict[str, Plan]) -> None:
        self.services, self.plans = services, plans
        self.routes: dict[str, list[Route]] = {}
        self.providers: dict[tuple[str, str | None], Provider] = {}
        self.outcomes = Counter[str]()
        self.outages: dict[str, str] = {}  # the database or Redis, and the cause
        self.is_ready = False
        self._held: set[Lease] = set()
        self._runners: set[asyncio.Task[None]] = set()
        self._background: list[asyncio.Task[None]] = []
        self._last_tenant = ""
        self.embedding = Embedding(services)
        self.consumer: Consumer | None = None

    async def start(self) -> None:
        await self._beat()
        await self.services.write(embeddings.publish, self.embedding.name)
        self._spawn(self._keep_beating())
        for provider in self.providers.values():
            if provider.model.engine:
                log.info("loading the model", extra={"model": provider.model.name})
                await provider.model.engine.start()
        self.is_ready = True
        self._loop = asyncio.get_running_loop()
        self.services.database.nearby.workers.add(self._wake_from_afar)
        if self.services.settings.redis_url:
            from afterword_worker.consumer import Consumer

            self.consumer = Consumer(self)
            self._spawn(self.consumer.keep_running())
        self._spawn(self._keep_sweeping())
        if self.embedding.embedder:
            self._spawn(self.embedding.keep_going())
        self._spawn(keep_up(self.services, list(self.plans.values())))
        for name, (route, *_) in self.routes.items():
            await self.services.write(specs.set_pricing, name, route.provider.model.pricing(route.plan))
        for plan in self.plans.values():
            due = {key: getattr(plan.spec, key) for key in ("quiet_seconds", "max_wait_seconds", "batch_tokens")}
            log.info("serving", extra={"spec": plan.name, "model": plan.spec.model, **due})

    async def stop(self) -> None:
        """Let the calls in flight finish, for a while. What is cut off is pending again at once."""
        self.is_ready = False
        self.services.database.nearby.workers.discard(self._wake_from_afar)
        if self.consumer:
            self.consumer.allow_pick_jobs = False
        if self._held:
            log.info("draining", extra={"in_flight": len(self._held)})
        if self._runners:
            await asyncio.wait(self._runners, timeout=DRAIN_SECONDS)
        unfinished = list(self._held)
        for task in (tasks := [*self._runners, *self._background]):
            task.cancel()
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(3):
                await asyncio.gather(*tasks, return_exceptions=True)
                for lease in unfinished:
                    await self.services.write(leases.release, lease)
                if self._background:
                    await self.services.write_first(partial(fleet.leave, worker=self.services.worker_id))
        for provider in self.providers.values():
            if provider.model.engine:
                await provider.model.engine.stop()
        self.embedding.close()
        self.services.close()

    def wake(self) -> None:
        """Look for work now. Each runner that finds some starts the next, up to the limit."""
        if self.is_ready and len(self._runners) < self.services.settings.concurrency and self._ready_specs():
            self._runners.add(task := asyncio.create_task(self._run()))
            task.add_done_callback(self._runners.discard)

    def _wake_from_afar(self) -> None:
        with suppress(RuntimeError):  # the loop has just closed
            self._loop.call_soon_threadsafe(self.wake)

    def report(self) -> dict[str, Any]:
        paused = {
            (route.provider.model.name, cause)
            for routes in self.routes.values()
            for route in routes
            for cause in route.causes
        }
        return {
            "specs": list(self.plans),
            "in_flight": len(self._held),
            "paused": [{"model": model, "cause": cause} for model, cause in sorted(paused)],
            "outages": dict(self.outages),
            "embedder": self.embedding.report(),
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

    def connect_models(self) -> None:
        settings = self.services.settings
        for name, plan in self.plans.items():
            if not plan.needs_model:
                continue
            assert plan.spec.model
            wanted = [(plan.spec.model, plan.spec.api_base), *((model, None) for model in plan.spec.fallback_models)]
            for key in wanted:
                if key not in self.providers:
                    given = settings.models.get(key[0]) or ModelSettings()
                    self.providers[key] = Provider(import_module("afterword_worker.llm").Model(*key, given))
                model = self.providers[key].model
                if settings.daily_spend_limit is not None and None in model.prices:
                    raise ConfigError(
                        f"daily_spend_limit is set, but the price of {model.name} is not known; give input_price and "
                        f'output_price, in dollars a million tokens, under [models."{model.name}"]'
                    )
                self.routes.setdefault(name, []).append(Route(plan, self.providers[key], model.modes[0], Gate(key[0])))

    def _ready_specs(self) -> list[str]:
        return [name for name in self.plans if name not in self.routes or choose(self.routes[name])]

    async def _run(self) -> None:
        seconds = self.services.settings.lease_seconds
        try:
            while self.is_ready and (ready := self._ready_specs()):
                if not (claim := await self.services.write(leases.claim, ready, self._last_tenant, seconds)):
                    return
                self._last_tenant = claim.entry.tenant
                self._held.add(claim.lease)
                try:
                    await self._digest(claim)
                finally:
                    self._held.discard(claim.lease)
        except StoreUnavailable as error:
            self.note("database", error)

    async def _digest(self, claim: Claim) -> None:
        name = claim.entry.spec
        route = choose(self.routes.get(name, []))
        if not self.is_ready or (route is None and name in self.routes):  # things changed while we claimed
            return await self.services.write(leases.release, claim.lease)
        if route:
            route.provider.in_flight += 1
        self.wake()
        try:
            outcome = await Job(self.services, claim, self.plans[name], route, self.embedding).run()
        except LeaseLost:
            outcome = "lease_lost"
            log.warning("lease lost; nothing was written", extra={"spec": name, "session": claim.entry.session})
        finally:
            if route:
                route.provider.in_flight -= 1
        self.services.database.nearby.advance()
        self.outcomes[outcome] += 1
        self.services.metrics.batches.labels(name, outcome).inc()
        return None

    async def _keep_sweeping(self) -> None:
        """Without Redis this is the only way that work is found, so it looks more often."""
        while True:
            try:
                if await self.services.read(leases.any_ready, self._ready_specs()):
                    self.wake()
            except StoreUnavailable as error:
                self.note("database", error)
            woken_by_redis = self.consumer and "redis" not in self.outages
            await asyncio.sleep(0.5 if woken_by_redis else 0.1 if self.services.database.is_sqlite else 0.2)

    async def _keep_beating(self) -> None:
        """Also as soon as a pause or an outage begins or ends, so that `status` shows it."""
        interval = min(self.services.settings.lease_seconds / 3, 5)
        last, told = time.monotonic(), self._troubles()
        while True:
            await asyncio.sleep(min(interval / 2, 0.5))
            if told != self._troubles() or time.monotonic() - last >= interval or "database" in self.outages:
                last, told = time.monotonic(), self._troubles()
                try:
                    await self._beat()
                    self.note("database", None)
                except StoreUnavailable as error:
                    self.note("database", error)

    def _troubles(self) -> object:
        return self.report() | {"in_flight": None}

    async def _beat(self) -> None:
        held, report, seconds = list(self._held), self.report(), self.services.settings.lease_seconds

        def beat(connection: Connection) -> None:
            leases.renew(connection, held, seconds)
            fleet.beat(connection, self.services.worker_id, report, min(seconds, 15))

        await self.services.write_first(beat)

    def _spawn(self, loop: Coroutine[Any, Any, None]) -> None:
        self._background.append(asyncio.create_task(loop))

    async def broken(self) -> None:
        """Raises if a loop that should run for ever has ended, so that the worker stops and does not idle unseen."""
        done, _ = await asyncio.wait(self._background, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
