"""The arq consumer, and all that knows of arq. Its queue carries wake-ups, and turns from Redis-only producers."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from arq import ArqRedis, Worker, func
from arq.constants import job_key_prefix, retry_key_prefix
from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError

from afterword.errors import StoreUnavailable
from afterword.store import door
from afterword.text import clean
from afterword.wakeup import is_wakeup, queue_name, redis_options
from afterword_worker.faults import backoff

if TYPE_CHECKING:
    from afterword_worker.engine import Engine

log = logging.getLogger("afterword.worker")
logging.getLogger("arq").setLevel(logging.getLogger("arq").level or logging.WARNING)

_DOOR_SECONDS = 15


class Consumer(Worker):
    def __init__(self, engine: "Engine") -> None:
        settings = engine.services.settings
        assert settings.redis_url
        self._engine = engine
        self._assumed = {name: plan.published for name, plan in engine.plans.items()}

        async def digest(*_: Any, **__: Any) -> None:
            """Returns at once: the lease, and not arq's lock on a job, decides who holds a user."""
            engine.wake()

        super().__init__(
            [func(digest, name="digest")],
            queue_name=queue_name(settings.queue_prefix),
            redis_pool=ArqRedis(ConnectionPool.from_url(settings.redis_url, **redis_options(settings.redis_url, 5))),
            handle_signals=False,
            max_jobs=50,
            job_timeout=5,
            keep_result=0,
            poll_delay=0.1,
            queue_read_limit=200,
            job_serializer=lambda job: json.dumps(job, default=str).encode(),
            job_deserializer=json.loads,
            log_results=False,
        )

    async def keep_running(self) -> None:
        """arq gives up when Redis goes away. The sweep carries on meanwhile."""
        failures = 0
        try:
            while True:
                try:
                    await self.main()
                except (RedisError, OSError) as error:
                    failures = failures + 1 if "redis" in self._engine.heartbeat.outages else 0
                    self._engine.heartbeat.note("redis", error)
                    await asyncio.sleep(backoff(failures, 3))
        finally:
            await self.pool.connection_pool.disconnect()

    async def has_turns(self) -> bool:
        """Whether a producer's job is waiting to be stored, as far as Redis can say."""
        with suppress(RedisError, OSError):
            due = await self.pool.zrangebyscore(self.queue_name, "-inf", time.time() * 1000)
            return not self._engine.heartbeat.outages and any(not is_wakeup(job) for job in due)
        return False

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        self._engine.heartbeat.note("redis", None)
        wakeups = [job for job in job_ids if is_wakeup(job) and job.decode() not in self.tasks]
        await super().start_jobs(wakeups)
        if turns := [job for job in job_ids if not is_wakeup(job)]:
            await self._store(turns)

    async def _store(self, job_ids: list[bytes]) -> None:
        """One worker at a time and in the queue's order, since a session's turns are numbered as they are stored.

        A job leaves Redis only after SQL has it. It takes no arq lock, which would outlive a killed worker.
        """
        redis: Any = self.pool
        lock = redis.lock(f"{self.queue_name}:door", timeout=_DOOR_SECONDS, blocking=False)
        if not await lock.acquire():
            return
        try:
            for job_id in job_ids:
                key = job_key_prefix.encode() + job_id
                read_at = time.time()
                score, payload = await redis.pipeline().zscore(self.queue_name, job_id).mget([key]).execute()
                if score is not None:
                    # MGET reads a key of another type as missing.
                    await self._admit(job_id, payload[0] or b"", door.seconds(score) or read_at)
                    done = redis.pipeline().zrem(self.queue_name, job_id)
                    await done.delete(key, retry_key_prefix.encode() + job_id).execute()
                    await lock.reacquire()
        except StoreUnavailable as error:
            self._engine.heartbeat.note("database", error)
            await self._keep_from_expiring()
        finally:
            with suppress(RedisError, OSError):
                await lock.release()

    async def _admit(self, job_id: bytes, payload: bytes, queued_at: float) -> None:
        name, text = (clean(raw.decode(errors="backslashreplace")) for raw in (job_id, payload))
        name = name if len(name) <= 200 else sha256(job_id).hexdigest()
        services, masking = self._engine.services, self._engine.services.settings.mask_secrets
        receipt = await services.write(door.admit, name, text, self._assumed, queued_at, masking=masking)
        if not receipt:
            log.error("job listed as failed", extra={"job_id": name})
        elif receipt.due_in == 0:
            self._engine.wake()

    async def _keep_from_expiring(self) -> None:
        """arq gives a job a day unless its producer said otherwise, and an outage can last longer."""
        pipeline = self.pool.pipeline(transaction=False)
        async for job_id, _ in self.pool.zscan_iter(self.queue_name, count=1000):
            pipeline.persist(job_key_prefix.encode() + job_id)
        waiting = len(await pipeline.execute())
        await asyncio.sleep(1 + waiting / 5000)
