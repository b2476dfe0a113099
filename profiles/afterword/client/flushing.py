"""Waiting for pending work. The steps are written once; each client sleeps between them in its own way."""

import logging
import math
import time
from collections.abc import Callable, Iterator

from afterword.errors import DigestFailed, FlushTimeout
from afterword.store import backlog, embeddings, fleet
from afterword.store.backlog import Remaining, Scope
from afterword.store.database import Database
from afterword.text import plural

log = logging.getLogger("afterword")

_WARN_AFTER = 5
_LONGEST_PAUSE = 0.25


def steps(database: Database, scope: Scope, timeout: float | None, wake: Callable[[float], None]) -> Iterator[float]:
    """Yields the seconds to sleep. Work that is enqueued meanwhile is not waited for."""
    started, warned = time.monotonic(), False
    since = database.write(backlog.hurry, scope)
    nearby, deadline = database.nearby, started + (timeout or math.inf)
    seen = nearby.progress

    def pause() -> Iterator[float]:
        """A worker in this process says when SQL is worth asking again. Others cannot, so it is asked now and then."""
        nonlocal seen
        until = min(time.monotonic() + _LONGEST_PAUSE, deadline)
        yield (step := min(0.01 + (time.monotonic() - started) / 10, _LONGEST_PAUSE))
        while nearby.workers and nearby.progress is seen and time.monotonic() + step < until:
            yield step
        seen = nearby.progress

    wake(0)
    nearby.wake()
    if timeout == 0:
        return
    while (left := database.read(backlog.remaining, scope, since)).messages:
        waited = time.monotonic() - started
        if timeout is not None and waited >= timeout:
            why = _unserved(database, left) or left.error or "the worker is still at it"
            raise FlushTimeout(f"{plural(left.messages, 'message')} still pending after {timeout:g} s: {why}")
        if waited > _WARN_AFTER and not warned:
            warned = True
            if why := _unserved(database, left) or left.error or "":
                log.warning("flush is waiting: %s", why)
        if left.not_due:
            database.write(backlog.hurry, scope)
        yield from pause()
    # Search works without vectors, so being out of time for them is no failure.
    while time.monotonic() < deadline and database.read(embeddings.awaited, scope):
        yield from pause()
    if errors := database.write(backlog.report_failures, scope):
        raise DigestFailed(
            f"{plural(len(errors), 'message')} could not be digested: {errors[0]}. Nothing is lost: "
            "`afterword status` lists what is set aside, and `afterword retry` replays it"
        )


def _unserved(database: Database, left: Remaining) -> str:
    lacking = sorted(set(left.specs) - database.read(fleet.served))
    advice = "start one with `afterword worker`, or `with Worker():` in this process"
    return f"no worker is alive for the spec {lacking[0]!r}; {advice}" if lacking else ""
