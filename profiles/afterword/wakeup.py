"""Waking a worker, through Redis or in this process. It is a courtesy: workers sweep SQL for what they missed."""

import json
import logging
import re
import time
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from afterword.errors import ConfigError

log = logging.getLogger("afterword")

_TIMEOUT = 0.25
_REST_SECONDS = 10  # after a failure, so that an outage of Redis delays one call in this time and not all of them
_KEPT_MS = 3_600_000
_WAKE_PREFIX = "afterword-wake-"
is_wakeup = re.compile(_WAKE_PREFIX.encode() + rb"[0-9a-f]{32}").fullmatch  # of a job's id; such a job carries nothing


def queue_name(prefix: str) -> str:
    return f"{prefix}:queue"


def redis_options(url: str, timeout: float) -> dict[str, Any]:
    """Options in the URL win over these."""
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ConfigError("the Redis URL must start with redis://, rediss:// or unix://")
    from redis.connection import parse_url

    try:
        given = parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        raise ConfigError("the Redis URL cannot be read; its form is redis://:password@host:6379/0") from None
    options: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    if url.startswith("rediss://"):
        options["ssl_check_hostname"] = given.get("ssl_cert_reqs") != "none"
    return options


class Nearby:
    """What the clients and workers of one database share within a process, so that neither polls for the other."""

    def __init__(self) -> None:
        self.workers: set[Callable[[], None]] = set()  # each wakes one, from any thread
        self.progress = object()

    def wake(self) -> None:
        for wake in list(self.workers):
            wake()

    def advance(self) -> None:
        """A batch has ended, or vectors are stored."""
        self.progress = object()


class Wakeups:
    def __init__(self, url: str, prefix: str, timeout: float = _TIMEOUT) -> None:
        from redis import Redis

        self._redis = Redis.from_url(url, **redis_options(url, timeout))
        self._queue = queue_name(prefix)
        self._rests_until = 0.0

    def send(self, delay: float) -> None:
        """Queue an arq job in arq's own format, which spares every agent the import of arq and an event loop."""
        from redis import RedisError

        if time.monotonic() < self._rests_until:
            return
        job_id, now, delay_ms = _WAKE_PREFIX + uuid4().hex, int(time.time() * 1000), max(int(delay * 1000), 0)
        job = json.dumps({"t": None, "f": "digest", "a": [], "k": {}, "et": now})
        try:
            pipeline = self._redis.pipeline(transaction=False)
            pipeline.set(f"arq:job:{job_id}", job, px=delay_ms + _KEPT_MS)
            pipeline.zadd(self._queue, {job_id: now + delay_ms})
            pipeline.execute()
        except (RedisError, OSError) as error:
            self._rests_until = time.monotonic() + _REST_SECONDS
            log.warning("Redis did not answer (%s); workers will find the work in SQL", type(error).__name__)

    def remove_jobs(self, is_theirs: Callable[[str], bool]) -> int | None:
        """Delete waiting jobs by their payload. None if Redis did not answer."""
        from redis import RedisError

        redis: Any = self._redis
        try:
            jobs = [job for job, _ in redis.zscan_iter(self._queue, count=1000) if not is_wakeup(job)]
            removed = 0
            for start in range(0, len(jobs), 100):
                some = jobs[start : start + 100]
                for job, payload in zip(some, redis.mget([b"arq:job:" + job for job in some]), strict=True):
                    if payload and is_theirs(payload.decode(errors="replace")):
                        redis.pipeline().zrem(self._queue, job).delete(b"arq:job:" + job).execute()
                        removed += 1
        except (RedisError, OSError):
            return None
        return removed

    def close(self) -> None:
        self._redis.close()
