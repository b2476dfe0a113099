"""`afterword keys`: who may call the server."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import click

from afterword.config import load_settings
from afterword.messages import local_time
from afterword.store import keys as store
from afterword.store.database import Database, open_database
from afterword.store.keys import Grant
from afterword_worker.cli import options
from afterword_worker.cli.output import echo_json, printable, table

R = TypeVar("R")
DEFAULT_PORT = 8642
_KINDS = {"key": "key", "link": "unused link", "browser": "sign-in"}


@click.group()
def keys() -> None:
    """Create, list and revoke the keys that open `afterword serve`."""


@keys.command()
@click.argument("name")
@click.option(
    "--right",
    "rights",
    multiple=True,
    help="read, write, admin, shared:NAMESPACE, shared:* (every namespace) or shared: (the whole tenant's). "
    "Give it once for each.  [default: read and write]",
)
@click.option("--days", type=click.IntRange(1, 36500), help="End the key after so many days.  [default: never]")
@options.tenant
@options.as_json
def create(name: str, rights: tuple[str, ...], days: int | None, tenant: str, as_json: bool) -> None:
    """Make a key and print it, this once. NAME is recorded as the author of its changes."""
    secret, key = _write(store.create, "key", tenant, name, rights or ("read", "write"), days and days * 86400)
    if as_json:
        return echo_json(_shown(key) | {"key": secret})
    told = f"The key {key.id} of the tenant {tenant!r} has {', '.join(key.rights)}. It cannot be shown again:"
    click.echo(printable(told), err=True)
    return click.echo(secret)


@keys.command("list")
@options.any_tenant
@options.as_json
def list_(tenant: str | None, as_json: bool) -> None:
    """Print the keys, and the sign-ins that came of links. No secret is stored, so none is shown."""
    held = [_shown(key) for key in _write(store.listed, tenant)]
    if as_json:
        return echo_json(held)
    rows = [
        (
            *(key["id"], key["tenant"], key["name"], _KINDS[key["kind"]], ", ".join(key["rights"])),
            *(f"{at.astimezone():%Y-%m-%d %H:%M}" if at else "never" for at in (key["created_at"], key["expires_at"])),
        )
        for key in held
    ]
    table("Keys", rows, header=("id", "tenant", "name", "kind", "rights", "made", "ends"))
    return None if rows else click.echo("There are no keys; `afterword keys create NAME` makes one.")


@keys.command()
@click.argument("key")
@options.any_tenant
@options.as_json
def revoke(key: str, tenant: str | None, as_json: bool) -> None:
    """End KEY (its id, its name or the key itself) with its tokens and sign-ins, within a second on every server."""
    ended = _write(store.revoke, tenant, key.strip())
    return echo_json(_shown(ended)) if as_json else click.echo(printable(f"Revoked {ended.id} ({ended.name})."))


@keys.command()
@click.option("--url", default=f"http://127.0.0.1:{DEFAULT_PORT}", show_default=True, help="The server's address.")
@click.option("--name", default="admin", show_default=True, help="The author of the changes made after signing in.")
@options.tenant
def link(url: str, name: str, tenant: str) -> None:
    """Print a link that signs one browser in as the tenant's admin. It works once, for 15 minutes."""
    with closing(open_database(load_settings())) as database:
        click.echo(new_link(database, url, tenant, name))


def new_link(database: Database, url: str, tenant: str = "default", name: str = "admin") -> str:
    """A browser sends no fragment, so the secret reaches no log."""
    secret, _ = database.write(store.create, "link", tenant, name, ["admin"], store.LINK_SECONDS)
    return f"{url.rstrip('/')}/#secret={secret}"


def _write(function: Callable[..., R], *arguments: Any) -> R:
    with closing(open_database(load_settings())) as database:
        return database.write(function, *arguments)


def _shown(key: Grant) -> dict[str, Any]:
    times = {"created_at": local_time(key.created_at), "expires_at": key.expires_at and local_time(key.expires_at)}
    return {name: getattr(key, name) for name in ("id", "tenant", "name", "kind", "rights")} | times
