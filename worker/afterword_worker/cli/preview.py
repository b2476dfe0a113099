"""`afterword ingest --dry-run`: the real batching and prompts, in a throwaway store and with no model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from afterword import Receipt, tokens
from afterword.config import ModelSettings, Settings
from afterword.store import bulk, schedule, specs
from afterword.store.database import Database
from afterword.store.rebuilding import priced
from afterword.submission import Submission
from afterword.text import plural, to_json
from afterword_worker.cli.estimates import described
from afterword_worker.cli.output import echo_json, printable
from afterword_worker.cli.progress import Tally
from afterword_worker.offline import digest_due
from afterword_worker.plan import Plan, Prompt

if TYPE_CHECKING:
    from afterword_worker.llm import Model

_SHOWN_CALLS = 3
_PREVIEWED_MESSAGES = 5000  # the rest is only checked and counted


class Preview:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._database = settings, Database(Settings(database_url="sqlite://"))
        self._plans = {name: Plan(name, settings) for name in settings.specs}
        self._published = {name: plan.published for name, plan in self._plans.items()}
        self._sessions: dict[str, dict[tuple[str, str], tuple[str, int, int]]] = {}  # by spec, as `priced` takes them
        self._previewed, self._is_whole = 0, True

    def check(self, spec: str) -> None:
        if spec not in self._plans:
            self._database.read(specs.resolve, [spec], self._published)

    def add(self, given: Submission) -> Receipt:
        given = given.masked() if self._settings.mask_secrets else given
        sizes = [tokens.count(message.text) for message in given.messages]
        weight = sum(schedule.weight(m.role, size, len(m.calls)) for m, size in zip(given.messages, sizes, strict=True))
        for name in given.specs:
            sessions, key = self._sessions.setdefault(name, {}), (given.user_id, given.session_id)
            _, messages, before = sessions.get(key, ("", 0, 0))
            sessions[key] = (given.user_id, messages + len(sizes), before + weight)
        self._is_whole = self._previewed < _PREVIEWED_MESSAGES
        if self._is_whole:
            self._previewed += len(sizes)
            self._database.write(bulk.enqueue, [bulk.Item(replace(given, final=True), sizes)], self._published)
        return Receipt(len(sizes), skipped=given.skipped)

    def show(self, tally: Tally, *, as_json: bool) -> None:
        models = {name: _model(plan, self._settings) for name, plan in self._plans.items() if name in self._sessions}
        windows = {name: model.window for name, model in models.items() if model}
        calls: list[tuple[str, str, Prompt]] = []
        digest_due(self._database, self._plans, lambda plan, *call: calls.append((plan.name, *call)), windows)
        estimates = {
            name: priced(list(rows.values()), self._published[name], _pricing(self._plans[name], models[name]))
            for name, rows in self._sessions.items()
        }
        total = sum(prompt.tokens for *_, prompt in calls)
        if as_json:
            listed = [
                {
                    "spec": spec,
                    "session_id": s,
                    "messages": p.messages,
                    "schema": p.shape.json_schema,
                    "tokens": p.tokens,
                }
                for spec, s, p in calls
            ]
            found = {"skipped": tally.counts["skipped"], "bad": tally.counts["bad"], "errors": tally.errors}
            return echo_json({"calls": listed, "input_tokens": total, "estimates": estimates} | found)
        for number, (spec, session, prompt) in enumerate(calls[:_SHOWN_CALLS], 1):
            _show_call(f"Call {number}: spec {spec}, session {session}, {prompt.tokens:,} tokens", prompt)
        part = "" if self._is_whole else f"For the first {self._previewed:,} messages: "
        more = " --json has them all." if len(calls) > _SHOWN_CALLS else ""
        click.echo(
            f"{part}{plural(len(calls), 'call')}, {total:,} input tokens (cl100k_base, reply schema included), before "
            f"any stored profile or summary is added.{more} Nothing was stored."
        )
        for name, estimate in estimates.items():
            click.echo(f"In all{f' for {name}' if len(estimates) > 1 else ''}: {described(estimate)}")
        return None


def pricing(spec: str, settings: Settings) -> dict[str, Any]:
    """What a worker with these settings would publish, known before it starts to spend."""
    plan = Plan(spec, settings)
    return _pricing(plan, _model(plan, settings))


def _pricing(plan: Plan, model: "Model | None") -> dict[str, Any]:
    return model.pricing(plan) if model else {"prompt_tokens": plan.fixed_tokens, "batch_tokens": plan.max_weight}


def _model(plan: Plan, settings: Settings) -> "Model | None":
    if not (name := plan.spec.model):
        return None
    from afterword_worker.llm import Model

    given = settings.models.get(name) or ModelSettings()
    return Model(name, plan.spec.api_base, given.model_copy(update={"api_key_env": None}))


def _show_call(title: str, prompt: Prompt) -> None:
    click.secho(printable(title), bold=True)
    parts = {"system": prompt.system, "user": prompt.user, "reply schema": to_json(prompt.shape.json_schema)}
    for name, text in parts.items():
        click.secho(f"\n--- {name} ---", dim=True)
        click.echo(printable(text))
    click.echo()
