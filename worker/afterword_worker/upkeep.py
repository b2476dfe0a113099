"""Work that time brings, and no message: deleting old messages, refreshing profiles, and sampling the backlog."""

import asyncio
import logging
import time
from itertools import groupby

from afterword.errors import StoreUnavailable
from afterword.logs import trace_of
from afterword.spec import DAY
from afterword.store import activity, retention
from afterword.store.profiles import Profile
from afterword_worker.plan import Plan
from afterword_worker.services import Services

log = logging.getLogger("afterword.worker")

_EVERY = 5


async def keep_up(services: Services, plans: list[Plan]) -> None:
    days = _shortest_retention(plans)
    next_deletion = next_sample = 0.0
    while True:
        try:
            if time.monotonic() >= next_sample:
                next_sample = await services.write(activity.sample) + time.monotonic()
            await refresh_profiles(services, plans)
            if days and time.monotonic() >= next_deletion:
                await delete_old_messages(services, plans)
                next_deletion = time.monotonic() + min(days * DAY / 10, 3600)
        except StoreUnavailable:
            pass  # the heartbeat reports it
        except Exception as error:  # digesting must go on
            log.error("upkeep failed", extra={"error": trace_of(error)})
        await asyncio.sleep(_EVERY)


async def refresh_profiles(services: Services, plans: list[Plan]) -> None:
    """Readers of the client never need this. It keeps them fast, and the SQL view true."""
    for plan in plans:
        while outdated := await services.read(retention.outdated_profiles, plan.published):
            for owner in set(outdated):
                await services.write(retention.refresh, Profile(owner, plan.published, model=plan.schema))


async def delete_old_messages(services: Services, plans: list[Plan]) -> None:
    if not (days := _shortest_retention(plans)):
        return
    after, deleted = (-1e18, 0), 0
    while page := await services.read(retention.old_messages, days * DAY, after):
        after = page[-1].at, page[-1].id
        for owner, rows in groupby(sorted(page, key=lambda row: row.owner), lambda row: row.owner):
            deleted += await services.write(retention.delete_old, owner, [row.id for row in rows])
    if deleted:
        log.info("old messages deleted", extra={"messages": deleted})


def _shortest_retention(plans: list[Plan]) -> float:
    """In days; 0 if every spec keeps its messages."""
    return min((plan.spec.retention_days for plan in plans if plan.spec.retention_days), default=0)
