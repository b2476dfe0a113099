"""The calls made for one batch: within the fleet's limits, measured, and remembered until they are recorded."""

import asyncio
import random
import time
from typing import Any

from afterword import tracing
from afterword.store import spending
from afterword.store.spending import Limits, OverLimit, Spend
from afterword_worker.faults import Fault, Kind
from afterword_worker.plan import Prompt
from afterword_worker.reply import Reply
from afterword_worker.routes import Route
from afterword_worker.services import Services

_CONTROL_WAIT = 130


class Calls:
    def __init__(self, services: Services, route: Route) -> None:
        self.services, self.route = services, route
        self.spends: list[Spend] = []

    async def ask(self, prompt: Prompt, temperature: float) -> Reply:
        reply = await self._call(prompt, temperature, self.route.mode, await self._reserve(prompt))
        self.route.provider.failures_in_a_row = 0
        return reply

    async def control(self, mode: Any) -> None:
        """It waits for its place under the limits, since giving up would lose the fault that it is to explain."""
        prompt, deadline = self.route.plan.control, time.monotonic() + _CONTROL_WAIT
        if any(spend.reservation for spend in self.spends):
            await self.services.write(spending.settle, self.spends)
        while True:
            try:
                reservation = await self._reserve(prompt)
            except OverLimit as limit:
                if limit.lasting or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.5)
            else:
                await self._call(prompt, 0, mode, reservation)
                return

    async def _call(self, prompt: Prompt, temperature: float, mode: Any, reservation: int | None) -> Reply:
        route, metrics = self.route, self.services.metrics
        model = route.provider.model
        answered, outcome, started = [Spend(model.name)], "ok", time.monotonic()
        with tracing.span("llm", spec=route.plan.name) as span:
            try:
                reply = await model.ask(prompt, mode, temperature, answered.append)
            except Fault as fault:
                outcome = fault.kind.name.lower()
                if fault.kind is Kind.SLOW:  # the provider has read the prompt, and bills for it
                    answered.append(Spend(model.name, prompt.tokens, 0, model.cost(prompt.tokens, 0)))
                raise
            finally:
                spend = answered[-1]._replace(reservation=reservation)
                self.spends.append(spend)
                metrics.calls.labels(model.name, outcome).inc()
                metrics.seconds.labels(model.name).observe(time.monotonic() - started)
                metrics.tokens.labels(model.name, "input").inc(spend.input_tokens)
                metrics.tokens.labels(model.name, "output").inc(spend.output_tokens)
                if spend.cost or None not in model.prices:  # a series at 0 would say that the model is free
                    metrics.cost.labels(model.name).inc(spend.cost)
                usage = {
                    "gen_ai.usage.input_tokens": spend.input_tokens,
                    "gen_ai.usage.output_tokens": spend.output_tokens,
                }
                span.set(usage | {"gen_ai.request.model": model.name})
        route.proven = True
        for gate in route.gates:
            gate.resume(started)
        return reply

    async def _reserve(self, prompt: Prompt) -> int | None:
        provider = self.route.provider
        model, daily = provider.model, self.services.settings.daily_spend_limit
        limits = Limits(model.settings.requests_per_minute, model.settings.tokens_per_minute, daily)
        if all(limit is None for limit in limits):
            return None
        most = (prompt.tokens * 4 // 3, model.output_tokens)  # in the model's own tokens
        try:
            reservation = await self.services.write(
                spending.reserve, model.name, limits, sum(most), model.cost(*most), model.timeout + 30
            )
        except OverLimit as limit:
            provider.held_until = time.monotonic() + (15 if limit.lasting else 1) * random.uniform(0.5, 1)
            provider.held_by = str(limit) if limit.lasting else ""
            raise
        provider.held_by = ""
        return reservation
