"""The running worker: it sweeps SQL for due work, and keeps many jobs in flight."""

import asyncio
import logging
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from afterword.errors import StoreUnavailable
from afterword.store import embeddings, fleet, leases, specs
from afterword.store.leases import Claim, Lease, LeaseLost
from afterword_worker.digest import Job
from afterword_worker.embedding import Embedding
from afterword_worker.heartbeat import Heartbeat
from afterword_worker.plan import Plan
from afterword_worker.routes import Provider, Route, choose, connect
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
        self.providers: set[Provider] = set()
        self.outcomes = Counter[str]()
        self.is_ready = False
        self._held: set[Lease] = set()
        self._runners: set[asyncio.Task[None]] = set()
        self._background: list[asyncio.Task[None]] = []
        self._last_tenant = ""
        self.embedding = Embedding(services)
        self.heartbeat = Heartbeat(services, list(plans), self.routes, self._held, self.embedding)
        self.consumer: Consumer | None = None

    async def start(self) -> None:
        await self.heartbeat.beat()
        await self.services.write(embeddings.publish, self.embedding.name)
        self._spawn(self.heartbeat.keep_beating())
        for provider in self.providers:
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
        for provider in self.providers:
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

    def connect_models(self) -> None:
        self.routes.update(connect(self.plans.values(), self.services.settings))
        self.providers = {route.provider for routes in self.routes.values() for route in routes}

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
            self.heartbeat.note("database", error)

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
                self.heartbeat.note("database", error)
            woken_by_redis = self.consumer and "redis" not in self.heartbeat.outages
            await asyncio.sleep(0.5 if woken_by_redis else 0.1 if self.services.database.is_sqlite else 0.2)

    def _spawn(self, loop: Coroutine[Any, Any, None]) -> None:
        self._background.append(asyncio.create_task(loop))

    async def broken(self) -> None:
        """Raises if a loop that should run for ever has ended, so that the worker stops and does not idle unseen."""
        done, _ = await asyncio.wait(self._background, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
