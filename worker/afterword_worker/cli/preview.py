"""`afterword ingest --dry-run`: the real batching and prompts, in a throwaway store and with no model."""

import click

from afterword.config import ModelSettings, Settings
from afterword.store import intake
from afterword.store.database import Database
from afterword.submission import read_submission
from afterword.text import plural, to_json
from afterword_worker.cli.files import Record
from afterword_worker.cli.output import echo_json, printable
from afterword_worker.offline import digest_due
from afterword_worker.plan import Plan, Prompt

_SHOWN_CALLS = 3


def preview(records: list[Record], settings: Settings, *, as_json: bool) -> None:
    plans = {name: Plan(name, settings) for name in settings.specs}
    windows = {name: _window(plan, settings) for name, plan in plans.items()}
    published = {name: plan.published for name, plan in plans.items()}
    database = Database(Settings(database_url="sqlite://"))
    for record in records:
        given = read_submission(tenant="-", final=True, **record.arguments)
        database.write(intake.enqueue, given.masked() if settings.mask_secrets else given, published)
    calls: list[tuple[str, str, Prompt]] = []
    digest_due(database, plans, lambda plan, session_id, prompt: calls.append((plan.name, session_id, prompt)), windows)

    total = sum(prompt.tokens for *_, prompt in calls)
    if as_json:
        listed = [
            {
                "spec": spec,
                "session_id": session,
                "messages": p.messages,
                "schema": p.shape.json_schema,
                "tokens": p.tokens,
            }
            for spec, session, p in calls
        ]
        return echo_json({"calls": listed, "input_tokens": total})
    for number, (spec, session, prompt) in enumerate(calls[:_SHOWN_CALLS], 1):
        click.secho(printable(f"Call {number}: spec {spec}, session {session}, {prompt.tokens:,} tokens"), bold=True)
        parts = {"system": prompt.system, "user": prompt.user, "reply schema": to_json(prompt.shape.json_schema)}
        for title, text in parts.items():
            click.secho(f"\n--- {title} ---", dim=True)
            click.echo(printable(text))
        click.echo()
    more = " --json has them all." if len(calls) > _SHOWN_CALLS else ""
    return click.echo(
        f"{plural(len(calls), 'call')}, {total:,} input tokens (cl100k_base, reply schema included), before any "
        f"stored profile or summary is added.{more} Nothing was stored."
    )


def _window(plan: Plan, settings: Settings) -> int:
    if not (name := plan.spec.model):
        return 10**9
    from afterword_worker.llm import Model

    given = settings.models.get(name) or ModelSettings()
    return Model(name, plan.spec.api_base, given.model_copy(update={"api_key_env": None})).window
