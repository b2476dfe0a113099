"""The job: take a batch, make one call, check the reply in code, and commit it all together."""

import asyncio
import logging
import time
from collections.abc import Callable

from sqlalchemy import Connection

from afterword import tracing
from afterword.errors import StoreUnavailable
from afterword.logs import trace_of
from afterword.store import batches, owners, related, spending
from afterword.store.batches import Backlog, Outcome
from afterword.store.candidates import Query
from afterword.store.leases import Claim, LeaseLost
from afterword.store.spending import OverLimit, Spend
from afterword_worker.batch import Batch
from afterword_worker.calls import Calls
from afterword_worker.embedding import Embedding
from afterword_worker.faults import Fault, Kind, backoff
from afterword_worker.plan import Plan
from afterword_worker.recovery import PutOff, SetAside, recover
from afterword_worker.reply import Reply
from afterword_worker.routes import Route
from afterword_worker.services import Services

log = logging.getLogger("afterword.worker")

_NO_WINDOW = 10**9
_COMMIT_TRIES = 30


class Job:
    """`route` is None for a spec that only keeps history."""

    def __init__(self, services: Services, claim: Claim, plan: Plan, route: Route | None, embedding: Embedding) -> None:
        self.services, self.claim, self.plan, self.embedding = services, claim, plan, embedding
        self.calls = Calls(services, route) if route else None
        self._started = time.monotonic()

    async def run(self) -> str:
        """Returns how the batch ended."""
        try:
            return await self._digest()
        except (LeaseLost, StoreUnavailable):
            raise
        except Exception as error:  # a fault of our own: the work waits, and what was spent on it is recorded
            self._log(logging.ERROR, "batch failed", error=trace_of(error))
            strikes = self.claim.entry.strikes + 1
            values = {"strikes": strikes, "error": f"internal error: {trace_of(error)}"}
            await self._write(lambda connection: batches.put_off(connection, self.claim, backoff(strikes, 900), values))
            return "error"

    async def _digest(self) -> str:
        entry, plan = self.claim.entry, self.plan
        with tracing.span("digest", tenant=entry.tenant, spec=entry.spec) as span:
            max_weight = min(entry.max_weight or plan.max_weight, plan.max_weight)
            backlog = await self.services.read(batches.read, self.claim, plan.published, max_weight)
            window = self.calls.route.provider.model.window if self.calls else _NO_WINDOW
            batch, prompt = plan.prepare(backlog, max_weight, window)
            if len(batch.facts) < len(backlog.facts) and batch.said:  # not all fit, so the related ones go first
                vectors = await self.embedding.quickly(batch.said[-16:])
                query = Query("\n".join(batch.said), related.MOST, vectors, self.embedding.tag)
                backlog = await self.services.read(related.first, entry, plan.published, backlog, query)
                batch, prompt = plan.prepare(backlog, max_weight, window)
            span.link(row.trace for row in backlog.rows[: len(batch.lines)])
            try:
                try:
                    # The same prompt at the same temperature would fail in the same way.
                    temperature = 0.5 if entry.attempts else 0
                    reply = await self.calls.ask(prompt, temperature) if prompt and self.calls else None
                    outcome = self._conclude(backlog, batch, reply)
                except Fault as fault:
                    assert self.calls
                    return await self._end_badly(await recover(fault, batch, entry, self.calls), backlog)
            except OverLimit as limit:
                return await self._end_badly(PutOff(0, {"error": str(limit)}), backlog)
            return await self._commit(backlog, outcome)

    def _conclude(self, backlog: Backlog, batch: Batch, reply: Reply | None) -> Outcome:
        model = self.calls.route.provider.model.name if self.calls else ""
        try:
            return self.plan.conclude(backlog, batch, reply, self.claim.entry.session_id, model)
        except Exception as error:  # whatever a reply holds, it must not block the user's later turns
            log.error("a reply could not be checked", extra={"error": trace_of(error)})
            raise Fault(Kind.GARBLED, f"the reply could not be checked ({type(error).__name__})") from None

    async def _commit(self, backlog: Backlog, outcome: Outcome) -> str:
        plan, metrics = self.plan, self.services.metrics
        with tracing.span("commit", messages=len(outcome.finished)) as span:
            arguments = (self.claim, plan.published, plan.schema, backlog, outcome, span.reference)
            await self._write(lambda connection: batches.commit(connection, *arguments))
        self.embedding.wake()
        counts = {"applied": len(outcome.verdict.changes), "dropped": len(outcome.verdict.dropped)}
        metrics.messages.labels(plan.name).inc(len(outcome.finished))
        for name, count in counts.items():
            metrics.proposals.labels(plan.name, name).inc(count)
        tokens = sum(spend.input_tokens + spend.output_tokens for spend in self._spends)
        seconds = round(time.monotonic() - self._started, 2)
        self._log(logging.INFO, "digested", messages=len(outcome.finished), **counts, tokens=tokens, seconds=seconds)
        return "digested"

    async def _end_badly(self, decision: PutOff | SetAside, backlog: Backlog) -> str:
        if isinstance(decision, SetAside):
            arguments = (self.claim, self.plan.published, backlog.rows[0], decision.error, decision.detail)
            await self._write(lambda connection: batches.set_aside(connection, *arguments))
            self._log(logging.ERROR, "message set aside", message_id=backlog.rows[0].message_id, cause=decision.error)
            return "set_aside"
        await self._write(lambda connection: batches.put_off(connection, self.claim, decision.delay, decision.values))
        if self._spends and "error" in decision.values:
            self._log(
                logging.WARNING, "batch put off", cause=decision.values["error"], seconds=round(decision.delay, 1)
            )
        return "put_off"

    async def _write(self, ending: Callable[[Connection], None]) -> None:
        """End the batch and record its calls together. A reply is paid for, so it outwaits a database outage."""
        entry = self.claim.entry

        def record(connection: Connection) -> None:
            now = entry.now + time.monotonic() - self._started
            spending.record(connection, self._spends, entry.tenant, entry.spec, self.services.worker_id, now)

        def end(connection: Connection) -> None:
            ending(connection)
            record(connection)

        failures = 0
        while True:
            try:
                return await self.services.write(end)
            except LeaseLost:
                if not failures:  # after an outage, it may be our own commit that ended the lease
                    await self.services.write(
                        lambda c: record(c) if owners.lock(c, entry.owner) else None
                    )  # unless erased
                raise
            except StoreUnavailable:
                if (failures := failures + 1) > _COMMIT_TRIES:
                    raise
                await asyncio.sleep(backoff(failures, 3))

    @property
    def _spends(self) -> list[Spend]:
        return self.calls.spends if self.calls else []

    def _log(self, level: int, event: str, **fields: object) -> None:
        entry = self.claim.entry
        log.log(level, event, extra={"tenant": entry.tenant, "spec": entry.spec, "session": entry.session, **fields})
