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


def steps(database: Database, scope: Scope, timeout: float | None, wake: Callable[[float], None]) -> Iterator[float]:
    """Yields the seconds to sleep. Work that is enqueued meanwhile is not waited for."""
    started, warned = time.monotonic(), False
    since = database.write(backlog.hurry, scope)
    wake(0)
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
        yield min(0.01 + waited / 10, 0.25)
    # Search works without vectors, so being out of time for them is no failure.
    while (waited := time.monotonic() - started) < (timeout or math.inf) and database.read(embeddings.awaited, scope):
        yield min(0.01 + waited / 10, 0.25)
    if errors := database.write(backlog.report_failures, scope):
        raise DigestFailed(
            f"{plural(len(errors), 'message')} could not be digested: {errors[0]}. Nothing is lost: "
            "`afterword status` lists what is set aside, and `afterword retry` replays it"
        )


def _unserved(database: Database, left: Remaining) -> str:
    lacking = sorted(set(left.specs) - database.read(fleet.served))
    advice = "start one with `afterword worker`, or `with Worker():` in this process"
    return f"no worker is alive for the spec {lacking[0]!r}; {advice}" if lacking else ""
