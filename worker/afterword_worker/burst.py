"""Finishing all pending work, for a worker that then exits."""

import asyncio
from collections.abc import Callable

from afterword.errors import DigestFailed
from afterword.store import backlog
from afterword.store.backlog import Scope
from afterword.text import plural
from afterword_worker.engine import Engine
from afterword_worker.faults import Kind
from afterword_worker.routes import Route
from afterword_worker.upkeep import delete_old_messages, refresh_profiles

_PATIENCE = 5  # pauses in a row, about ten seconds; three times as many for a rate limit


async def finish(engine: Engine, progress: Callable[[int], None] | None) -> None:
    """Raises if work has to be left behind. `progress` hears how many messages are pending."""
    services, scope = engine.services, Scope(specs=list(engine.plans))
    pause = 0.01
    while engine.consumer and await engine.consumer.has_turns():
        await asyncio.sleep(0.1)
    while (left := await services.read(backlog.remaining, scope)).messages:
        if progress:
            progress(left.messages)
        if left.not_due:
            await services.write(backlog.hurry, scope)
            engine.wake()
        causes = [_stuck(engine.routes.get(spec, [])) for spec in left.specs]
        if all(causes) or engine.outcomes["error"] >= _PATIENCE:
            pending = plural(left.messages, "message")
            raise DigestFailed(f"{causes[0] or left.error}. Nothing is lost: {pending} will wait for the next run")
        await asyncio.sleep(pause := min(pause * 1.2, 0.25))
    for chore in (refresh_profiles, delete_old_messages):
        await chore(services, list(engine.plans.values()))
    await engine.embedding.finish()
    if failed := engine.outcomes["set_aside"]:
        raise DigestFailed(
            f"{plural(failed, 'message')} could not be digested; `afterword status` says why, and `afterword retry` "
            "replays what is set aside"
        )


def _stuck(routes: list[Route]) -> str | None:
    """Why none of a spec's models is worth waiting for."""
    causes = []
    for route in routes:
        if route.provider.held_by:
            return route.provider.held_by
        for gate in route.gates:
            patience = {Kind.BARRED: 1, Kind.BUSY: _PATIENCE * 3, Kind.FLAKY: _PATIENCE, Kind.SLOW: _PATIENCE}
            if gate.fault and gate.pauses >= patience.get(gate.fault.kind, 2):
                causes.append(f"{route.provider.model.name}: {gate.cause.rstrip('.')}")
                break
    return causes[0] if routes and len(causes) == len(routes) else None
