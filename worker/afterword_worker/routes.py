"""Which model takes a spec's next batch, and when a model is left alone.

Each worker finds out for itself that a model is down, since keys and networks can differ between workers.
"""

import asyncio
import logging
import random
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from afterword.config import ModelSettings, Settings
from afterword.errors import ConfigError
from afterword_worker.faults import Fault, backoff
from afterword_worker.plan import Plan

if TYPE_CHECKING:
    from afterword_worker.llm import Model

log = logging.getLogger("afterword.worker")

LONGEST_PAUSE = 30
FORGOTTEN_AFTER = 30


class Gate:
    """A pause that ends by itself. After one, calls go one at a time until one succeeds."""

    def __init__(self, model: str) -> None:
        self._model = model
        self.fault: Fault | None = None
        self.cause = ""
        self.pauses = 0
        self.until = 0.0
        self._since = 0.0

    @property
    def is_open(self) -> bool:
        return time.monotonic() >= self.until

    def pause(self, fault: Fault, cause: str | None = None) -> None:
        now, was_open = time.monotonic(), self.is_open
        self.fault, self.cause = fault, cause or str(fault)
        if fault.retry_after is not None:
            self.until = max(self.until, now + fault.retry_after + random.uniform(0.01, 0.25))
        if was_open:  # calls that were in flight together count as one failure
            self.until = max(self.until, now + backoff(self.pauses, LONGEST_PAUSE))
            self.pauses, self._since = self.pauses + 1, now
            seconds = round(self.until - now, 1)
            log.warning("model paused", extra={"model": self._model, "cause": self.cause, "seconds": seconds})

    def resume(self, call_started: float) -> None:
        """A call that began before the pause says nothing about now."""
        if self.fault and call_started >= self._since:
            log.info("model resumed", extra={"model": self._model})
            self.fault, self.cause, self.pauses, self.until = None, "", 0, 0


class Provider:
    """A model, and what this worker knows of its state."""

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.gate = Gate(model.name)
        self.in_flight = 0
        self.failures_in_a_row = 0
        self.held_until = 0.0  # by one of our own limits
        self.held_by = ""


@dataclass
class Route:
    """A spec's use of a model. Its gate closes when the model cannot answer this spec's kind of request."""

    plan: Plan
    provider: Provider
    mode: Any
    gate: Gate
    proven: bool = False
    control: asyncio.Task[Fault | None] | None = field(default=None, repr=False)

    @property
    def gates(self) -> tuple[Gate, Gate]:
        return self.provider.gate, self.gate

    @property
    def is_down(self) -> bool:
        return any(gate.fault for gate in self.gates)

    @property
    def causes(self) -> list[str]:
        """Why the model is paused. A pause that no work has put to the test for a while is no longer news."""
        pauses = [*((gate.cause, gate.until) for gate in self.gates), (self.provider.held_by, self.provider.held_until)]
        now, is_tried = time.monotonic(), self.provider.in_flight > 0
        return [cause for cause, until in pauses if cause and (is_tried or now < until + FORGOTTEN_AFTER)]

    @property
    def has_room(self) -> bool:
        most = 1 if self.is_down else self.provider.model.concurrency
        free = most is None or self.provider.in_flight < most
        return free and all(gate.is_open for gate in self.gates) and time.monotonic() >= self.provider.held_until


def connect(plans: Iterable[Plan], settings: Settings) -> dict[str, list[Route]]:
    """For each spec that needs a model, its own and then its fallbacks. Specs with the same model share its state."""
    providers: dict[tuple[str, str | None], Provider] = {}
    routes: dict[str, list[Route]] = {}
    for plan in (plan for plan in plans if plan.needs_model):
        from afterword_worker.llm import Model

        assert plan.spec.model
        for key in [(plan.spec.model, plan.spec.api_base), *((model, None) for model in plan.spec.fallback_models)]:
            if key not in providers:
                providers[key] = Provider(Model(*key, settings.models.get(key[0]) or ModelSettings()))
            model = providers[key].model
            if settings.daily_spend_limit is not None and None in model.prices:
                raise ConfigError(
                    f"daily_spend_limit is set, but the price of {model.name} is not known; give input_price and "
                    f'output_price, in dollars a million tokens, under [models."{model.name}"]'
                )
            routes.setdefault(plan.name, []).append(Route(plan, providers[key], model.modes[0], Gate(key[0])))
    return routes


def choose(routes: list[Route]) -> Route | None:
    """A fallback stands in for a model that is down, not for one that is merely full or at a limit of ours."""
    for route in routes:
        if route.has_room:
            return route
        if not route.is_down:
            break
    return None
