"""`afterword show`."""

from itertools import groupby
from typing import Any

import click

from afterword import Item, Memory
from afterword.store.explaining import Explanation, Value
from afterword.text import plural, to_json
from afterword_worker.cli import options
from afterword_worker.cli.control import told
from afterword_worker.cli.output import duration, echo_json, printable, short, table

_LATEST_MESSAGES = 20
_LISTED = 20
_STYLES = ("cyan", "", "dim")


@click.command()
@click.argument("user")
@click.option("--session", help="Show this session's summary and messages.  [default: the latest summary]")
@options.spec
@options.tenant
@click.option("--dropped", is_flag=True, help="Also list what the model proposed and the checks refused.")
@click.option("--stale", is_flag=True, help="Only the values that have not been confirmed for a long time.")
@options.as_json
def show(user: str, session: str | None, spec: str, tenant: str, dropped: bool, stale: bool, as_json: bool) -> None:
    """Print what is remembered of USER, each value beside the words it rests on."""
    with Memory(tenant=tenant, spec=spec) as memory:
        found = gather(memory, user, session, spec)
    old = [value for value in found["values"] if value.stale]
    if as_json:
        echo_json({"values": old} if stale else found)
    elif stale and old:
        table(
            f"Old values of {user}",
            [(value.field, _plain(value.value), _source(value)) for value in old],
            styles=_STYLES,
        )
    elif stale:
        click.echo("No value is old.")
    else:
        present(found, with_messages=session is not None, with_dropped=dropped)


def gather(memory: Memory, user: str, session: str | None, spec: str) -> dict[str, Any]:
    if session is None and (recent := memory.load(user, spec=spec, max_tokens=None).recent):
        session = recent[-1].session_id
    context = memory.load(user, session, spec=spec, max_tokens=None)
    state, explanation = memory.status(user, spec=spec), memory.explain(user, spec=spec)
    return {
        "user_id": user,
        "session_id": session,
        "spec": spec,
        **{key: getattr(context, key) for key in ("profile", "missing", "summary", "recent", "messages", "pending")},
        "facts": memory.memories(user, kinds="fact", limit=_LISTED, spec=spec).items,
        "entities": memory.memories(user, kinds="entity", limit=_LISTED, spec=spec).items,
        "notes": context.notes,
        "failed": state.failed,
        "due_in_seconds": state.next_due_seconds,
        "delays": state.delays,
        **vars(explanation),
    }


def present(found: dict[str, Any], *, with_messages: bool = False, with_dropped: bool = False) -> None:
    explanation = Explanation(found["values"], found["dropped"])
    who = found["user_id"] + ("" if found["spec"] == "default" else f" (spec {found['spec']})")
    rows = [
        (field if index == 0 else "", _plain(value.value), _source(value))
        for field, values in groupby(explanation.values, lambda value: value.field)
        for index, value in enumerate(values)
    ]
    if rows:
        rows += [(field, "", "required, and not known yet") for field in found["missing"]]
        table(f"Profile of {who}", rows, styles=_STYLES)
    else:
        click.echo(f"\nNothing is in the profile of {printable(who)}.")
    for kind in ("facts", "entities", "notes"):
        part = f" (the first {_LISTED}; `afterword search` finds more)" * (len(found[kind]) == _LISTED)
        table(kind.title() + part, map(_item, found[kind]), styles=_STYLES)
    if found["summary"]:
        table(f"Summary of session {found['session_id']}", [(found["summary"],)])
    table("Other recent sessions", [(item.session_id, item.text) for item in found["recent"]], styles=("cyan", ""))
    if with_messages:
        messages = found["messages"]
        part = f" (the last {_LATEST_MESSAGES} of {len(messages):,})" if len(messages) > _LATEST_MESSAGES else ""
        said = [(message["role"], short(message["content"])) for message in messages[-_LATEST_MESSAGES:]]
        table(f"Messages{part}", said, styles=("cyan", ""))
    if with_dropped:
        refused = [(item.field, told(item), item.reason) for item in explanation.dropped]
        table("Dropped proposals", refused, styles=_STYLES)

    notes = []
    if explanation.dropped and not with_dropped:
        notes.append(f"{plural(len(explanation.dropped), 'proposal')} dropped; `afterword show --dropped` says why.")
    if found["pending"]:
        due = f"in {duration(found['due_in_seconds'])}" if found["due_in_seconds"] else "now"
        why = "".join(f"; {delay['cause']}" for delay in found["delays"][:1])
        notes.append(f"{plural(found['pending'], 'message')} pending, due {due}{why}.")
    if found["failed"]:
        notes.append(f"{plural(found['failed'], 'message')} set aside; see `afterword status`.")
    if notes:
        click.echo("\n" + printable("\n".join(notes)))


def _item(item: Item) -> tuple[str, str, str]:
    links = "; ".join(f"{link.source} {link.relation} {link.target}" for link in item.relations)
    origin = f"by {item.by}" if item.by else f"“{item.quote}”" * (item.quote not in (None, item.text))
    until = f" (until {item.expires_at:%Y-%m-%d %H:%M})" if item.expires_at else ""
    return item.date or f"{item.at:%Y-%m-%d}", short(item.text), (links if item.kind == "entity" else origin) + until


def _source(value: Value) -> str:
    notes = ["inferred"] * (value.basis == "inferred") + ["pinned"] * value.pinned
    notes += [f"last said {value.confirmed_at:%Y-%m-%d}"] * value.stale
    notes += [f"until {value.expires_at:%Y-%m-%d}"] if value.expires_at else []
    origin = f"“{value.quote}”" if value.quote else f"set by {value.by}" if value.by else ""
    return origin + (f" ({', '.join(notes)})" if notes else "")


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)
