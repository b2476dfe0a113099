"""The commands that inspect and correct one user's memory: `history`, `set`, `forget` and `rollback`."""

from typing import get_args

import click

from afterword import Memory
from afterword.knowledge.item import Kind
from afterword.profile.fold import within
from afterword.profile.lines import profile_lines, shown
from afterword.store.changelog import Entry
from afterword.text import plural
from afterword_worker.cli import options
from afterword_worker.cli.output import echo_json, printable, table


@click.command()
@click.argument("user")
@click.argument("field", required=False)
@click.option("--as-of", help="Print the profile from what had been said by this ISO 8601 time, in place of the list.")
@click.option("--version", type=int, help="Print the profile as it was at this version, in place of the list.")
@options.spec
@options.tenant
@options.as_json
def history(
    user: str, field: str | None, as_of: str | None, version: int | None, spec: str, tenant: str, as_json: bool
) -> None:
    """List the changes to USER's memory, or to one FIELD of the profile, dropped proposals included."""
    with Memory(tenant=tenant, spec=spec) as memory:
        if as_of is not None or version is not None:
            profile = memory.profile(user, as_of=as_of, version=version)
            profile = {key: value for key, value in profile.items() if not field or key == field.partition(".")[0]}
            text = "\n".join(profile_lines(profile, None)) or "The profile was empty."
            return echo_json({"profile": profile}) if as_json else click.echo(printable(text))
        entries = memory.history(user, field)
    if as_json:
        return echo_json({"changes": entries})
    rows = [
        (e.version, f"{e.at:%Y-%m-%d %H:%M}", "dropped" if e.reason else e.op, e.field, told(e), _source(e))
        for e in entries
    ]
    header, styles = ("version", "when", "change", "field", "value", "source"), ("", "dim", "", "cyan", "", "dim")
    return table(f"History of {user}", rows, header=header, styles=styles) if rows else click.echo("No changes.")


def told(entry: Entry) -> str:
    if entry.field in get_args(Kind) and isinstance(entry.value, dict) and entry.value.keys() & {"text", "name"}:
        return str(entry.value.get("text") or entry.value["name"])
    return "" if entry.value is None else entry.value["type"] if entry.op == "define" else shown(entry.value)


def _source(entry: Entry) -> str:
    if entry.by:
        return f"{entry.basis} by {entry.by}"
    return entry.reason or f"“{entry.quote or '…'}” in {entry.session_id}, {entry.message_id}"


@click.command("set")
@click.argument("user")
@click.argument("field")
@click.argument("value", required=False)
@click.option("--clear", is_flag=True, help="Empty the field. Its history stays.")
@click.option("--pin", is_flag=True, help="Keep the model from changing it.")
@click.option("--unpin", is_flag=True, help="Let the model change it again.")
@options.by
@options.spec
@options.tenant
@options.as_json
def set_(
    user: str,
    field: str,
    value: str | None,
    clear: bool,
    pin: bool,
    unpin: bool,
    by: str,
    spec: str,
    tenant: str,
    as_json: bool,
) -> None:
    """Set, clear, pin or unpin a FIELD of USER. A list or an object is given as JSON."""
    if (value is not None) + clear + unpin > 1 or (pin and unpin) or not (value is not None or clear or pin or unpin):
        raise click.UsageError("give a VALUE, --clear or --unpin; or --pin, alone or with one of the first two")
    with Memory(tenant=tenant, spec=spec) as memory:
        if value is not None:
            edited = memory.set(user, field, value, pin=pin, by=by)
        elif clear:
            edited = memory.clear(user, field, pin=pin, by=by)
        else:
            edited = (memory.pin if pin else memory.unpin)(user, field, by=by)
        explanation = memory.explain(user)
    values = [item.value for item in explanation.values if within(item.field, field)]
    pinned = any(within(field, name) for name in explanation.pins)
    if as_json:
        return echo_json({"version": edited.version, "field": field, "values": values, "pinned": pinned})
    state = (shown(values) or "empty") + ", pinned" * pinned
    return click.echo(printable(f"{field}: {state} (version {edited.version})"))


@click.command()
@click.argument("user")
@click.argument("field", required=False)
@click.argument("value", required=False)
@click.option("--id", "item", help="Forget this fact, note, entity or relation; `afterword search` shows ids.")
@click.option("--message", help="Forget this message, by its id.")
@click.option("--session", help="Forget this session; with --message, the session that holds the message.")
@options.spec
@options.tenant
@options.as_json
def forget(
    user: str,
    field: str | None,
    value: str | None,
    item: str | None,
    message: str | None,
    session: str | None,
    spec: str,
    tenant: str,
    as_json: bool,
) -> None:
    """Remove for good a VALUE of USER, all values of a FIELD, a message or a session, and all that came of it."""
    with Memory(tenant=tenant, spec=spec) as memory:
        if item and (field or message or session):
            raise click.UsageError("--id stands alone")
        removed = (
            memory.delete(item, user)
            if item
            else memory.forget(user, field, value, message_id=message, session_id=session)
        )
    counts = removed.counts
    if as_json:
        return echo_json(counts)
    rebuilt = f" Summaries withheld until a worker has written them again: {counts['summaries']}." * bool(
        counts["summaries"]
    )
    messages = f"{plural(counts['messages'], 'message')} {'masked' if field or item else 'deleted'}"
    return click.echo(f"Forgotten: {plural(counts['changes'], 'change')} deleted, {messages}.{rebuilt}")


@click.command()
@click.argument("user")
@click.argument("version", type=int)
@options.by
@options.spec
@options.tenant
@options.as_json
def rollback(user: str, version: int, by: str, spec: str, tenant: str, as_json: bool) -> None:
    """Bring USER's profile back to a VERSION that `afterword history` lists. That is itself a new version."""
    with Memory(tenant=tenant, spec=spec) as memory:
        edited, profile = memory.rollback(user, version, by=by), memory.profile(user)
    if as_json:
        return echo_json({"version": edited.version, "profile": profile})
    lines = [f"Version {edited.version} has the profile of version {version}.", *profile_lines(profile, None)]
    return click.echo(printable("\n".join(lines)))
