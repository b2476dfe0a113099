"""`afterword search` and `afterword remember`."""

import logging
from typing import Any, get_args

import click

from afterword import Item, Memory
from afterword.knowledge.item import Kind
from afterword.spec import DAY
from afterword_worker.cli import options
from afterword_worker.cli.output import echo_json, printable, short, start_logging, table

topics = click.option("--topic", "topics", multiple=True, help="A topic; may be repeated.")


@click.command()
@click.argument("query")
@click.option("--user", "user_id", help="Whose memory.  [default: only what is shared]")
@click.option("--namespace", multiple=True, help="Also this namespace's shared memory; may be repeated.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice(get_args(Kind), False), help="May be repeated.")
@click.option("--session", "session_id", help="Only this session, with its notes.")
@click.option("--agent", "agent_id", help="Only this agent's.")
@topics
@click.option("--since", help="Only what was said at or after this ISO 8601 time.")
@click.option("--until", help="Only what was said by then.")
@click.option("--limit", type=int, default=10, show_default=True, help="The most hits.")
@options.spec
@options.tenant
@options.as_json
def search(query: str, kinds: tuple[str, ...], tenant: str, as_json: bool, **filters: Any) -> None:
    """Search facts, entities, summaries, messages and shared memory, by keywords and meaning."""
    start_logging(logging.WARNING)
    with Memory(tenant=tenant) as memory:
        hits = memory.search(query, kinds=kinds or None, **filters)
    if as_json:
        return echo_json({"hits": hits})
    if not hits:
        return click.echo("Nothing matches." + " Give --user to search a user's memory." * (not filters["user_id"]))
    rows = [(f"{hit.score:.2f}", hit.role or hit.kind, f"{hit.at:%Y-%m-%d}", _text(hit), hit.id) for hit in hits]
    return table("Matches", rows, header=("score", "kind", "date", "text", "id"), styles=("", "cyan", "dim", "", "dim"))


def _text(hit: Item) -> str:
    return "\n  ".join([short(hit.text), *(f"{link.source} {link.relation} {link.target}" for link in hit.relations)])


@click.command()
@click.argument("text")
@click.option("--user", "user_id", help="Remember it of this user.")
@click.option("--session", "session_id", help="With --user: as a working note of this session.")
@click.option("--namespace", help="Share it in this namespace.")
@click.option("--whole-tenant", is_flag=True, help="Share it with the whole tenant.")
@topics
@click.option("--ttl-days", type=float, help="Let it expire after this many days.")
@options.by
@options.tenant
@options.as_json
def remember(text: str, whole_tenant: bool, ttl_days: float | None, tenant: str, as_json: bool, **given: Any) -> None:
    """Store exactly TEXT, with no LLM call."""
    if bool(given["user_id"]) + bool(given["namespace"]) + whole_tenant != 1:
        raise click.UsageError("give one of --user, --namespace and --whole-tenant")
    given |= {"namespace": ""} if whole_tenant else {}
    with Memory(tenant=tenant) as memory:
        item = memory.remember(text, ttl=ttl_days and ttl_days * DAY, **given)
    return echo_json(item) if as_json else click.echo(printable(f"Remembered as {item.id}."))
