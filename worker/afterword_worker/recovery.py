"""The one retry layer: what becomes of a batch whose call failed.

The same error can mean that the provider is down or that one message is poison. A control call, with the same prompt
around a harmless greeting, tells them apart. A message is set aside only while the model answers that, so no outage,
whatever its status code, ever costs a batch its attempts.
"""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from afterword_worker.batch import Batch
from afterword_worker.calls import Calls
from afterword_worker.faults import Fault, Kind, backoff
from afterword_worker.routes import Route

MAX_ATTEMPTS = 4
_SUSPECT_MODEL = 3  # failures in a row, of any batches
_SUSPECT_BATCH = 4  # failures in a row, of this batch


@dataclass(frozen=True)
class PutOff:
    """`values` are written to the session's entry in the queue."""

    delay: float = 0
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SetAside:
    error: str
    detail: str


async def recover(fault: Fault, batch: Batch, entry: Any, calls: Calls) -> PutOff | SetAside:
    route, provider = calls.route, calls.route.provider
    cause = f"{provider.model.name}: {fault}"
    if fault.kind in (Kind.BARRED, Kind.BUSY):
        provider.gate.pause(fault)
        return PutOff(_after_the_pause(route), {"error": cause})

    blamed, uncertain = True, fault.kind in (Kind.FLAKY, Kind.SLOW)
    last_chance = not batch.can_split and entry.attempts + 1 >= MAX_ATTEMPTS
    in_doubt = last_chance or fault.kind is Kind.REFUSED or route.is_down
    values = {"strikes": entry.strikes + uncertain, "error": cause}
    if uncertain:
        provider.failures_in_a_row += 1
        blamed = entry.strikes + 1 >= _SUSPECT_BATCH
        in_doubt = blamed or route.is_down or provider.failures_in_a_row >= _SUSPECT_MODEL
    if fault.kind is Kind.SLOW and in_doubt and provider.failures_in_a_row >= _SUSPECT_MODEL:
        # A struggling provider still answers a greeting in time, so only other batches can vouch for it.
        provider.gate.pause(fault)
        smaller = {"max_weight": batch.weight // 2} if blamed and batch.can_split else {}
        return PutOff(_after_the_pause(route), values | smaller)
    if in_doubt:
        mode = route.mode
        if not all(gate.is_open for gate in route.gates) or await _control(calls):
            return PutOff(_after_the_pause(route), {"error": cause, "strikes": 0, "attempts": 0})
        if route.mode is not mode:
            return PutOff()

    wait = fault.retry_after or 0
    if not blamed:
        return PutOff(max(backoff(entry.strikes), wait), values)
    if batch.can_split:
        return PutOff(wait, values | {"max_weight": max(batch.weight // 2, 1)})
    if last_chance:
        return SetAside(cause, fault.detail)
    return PutOff(max(backoff(entry.attempts), wait), values | {"attempts": entry.attempts + 1})


def _after_the_pause(route: Route) -> float:
    """So that another batch tries the model next: this one may be the only one that fails. A fallback need not wait."""
    rest = max(gate.until for gate in route.gates) - time.monotonic()
    return 0 if route.plan.spec.fallback_models and rest > 5 else max(rest, 0) + backoff(1)


async def _control(calls: Calls) -> Fault | None:
    """Batches that fail together share one control call."""
    route = calls.route
    if route.control is None or route.control.done():
        route.control = asyncio.create_task(_try_control(calls))
    return await route.control


async def _try_control(calls: Calls) -> Fault | None:
    """Until a model has answered once, this also looks for an output mode that it can do."""
    route, faults = calls.route, []
    for mode in [route.mode] if route.proven else route.provider.model.modes:
        try:
            await calls.control(mode)
        except Fault as fault:
            faults.append(fault)
            if fault.kind not in (Kind.REFUSED, Kind.GARBLED):
                break
        else:
            route.mode = mode
            return None
    of_the_request = faults[-1].kind in (Kind.REFUSED, Kind.GARBLED, Kind.TOO_LONG)
    telling = faults[0] if of_the_request else faults[-1]
    gate = route.gate if of_the_request else route.provider.gate
    gate.pause(telling, f"{telling}: {telling.detail}" if telling.detail else None)  # this detail quotes no user
    return telling
