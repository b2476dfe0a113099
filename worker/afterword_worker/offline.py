"""The real batching, checks and commits, with something else in the model's place: for dry runs and users' tests."""

from collections.abc import Callable, Mapping

from afterword.store import batches, leases, related
from afterword.store.candidates import Query
from afterword.store.database import Database
from afterword_worker.plan import Plan, Prompt
from afterword_worker.reply import Reply


def digest_due(
    database: Database,
    plans: Mapping[str, Plan],
    answer: Callable[[Plan, str, Prompt], Reply | None],
    windows: Mapping[str, int] | None = None,
) -> None:
    """`answer` gets the plan, the session's id and the prompt."""
    while claim := database.write(leases.claim, list(plans), "", 3600):
        plan, session_id = plans[claim.entry.spec], claim.entry.session_id
        try:
            backlog = database.read(batches.read, claim, plan.published, plan.max_weight)
            window = (windows or {}).get(plan.name, 10**9)
            batch, prompt = plan.prepare(backlog, plan.max_weight, window)
            if len(batch.facts) < len(backlog.facts):
                query = Query("\n".join(batch.said), related.MOST)
                backlog = database.read(related.first, claim.entry, plan.published, backlog, query)
                batch, prompt = plan.prepare(backlog, plan.max_weight, window)
            reply = answer(plan, session_id, prompt) if prompt else None
            outcome = plan.conclude(backlog, batch, reply, session_id, "scripted")
            database.write(batches.commit, claim, plan.published, plan.schema, backlog, outcome, None)
        except BaseException:
            database.write(leases.release, claim.lease)
            raise
