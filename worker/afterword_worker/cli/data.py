"""The commands that concern all that is stored of users: `rebuild`, `erase`, `export` and `import`."""

import io
import re
import sys
from contextlib import suppress
from pathlib import Path

import click

from afterword import Memory
from afterword.store.owners import Space
from afterword.store.transfer import FORMAT
from afterword.text import plural
from afterword_worker.cli import options
from afterword_worker.cli.estimates import described
from afterword_worker.cli.output import echo_json, printable, table


@click.command()
@click.argument("user", required=False)
@click.option("--dry-run", is_flag=True, help="Only estimate.")
@options.yes
@options.spec
@options.tenant
@options.as_json
def rebuild(user: str | None, dry_run: bool, yes: bool, spec: str, tenant: str, as_json: bool) -> None:
    """Digest stored conversations again, USER's or the tenant's, after a change of schema, prompt or model."""
    with Memory(tenant=tenant, spec=spec) as memory:
        estimate = memory.rebuild(user, dry_run=True)
        told = described(estimate) if estimate.messages else "There are no digested messages to read again."
        click.echo(told, err=as_json)
        if estimate.messages and not dry_run and _agreed("Start?", yes):
            estimate = memory.rebuild(user)
            click.echo("Queued for the workers. Each profile stays as it is until its new one is ready.", err=as_json)
    if as_json:
        echo_json(estimate)


@click.command()
@click.argument("user", required=False)
@click.option("--namespace", help="Erase what this namespace shares; an empty name is the tenant-wide one.")
@click.option("--whole-tenant", is_flag=True, help="Erase every user of the tenant, and its usage figures.")
@click.option(
    "--scrub/--no-scrub", default=True, help="Rewrite a SQLite file, so that no byte is left.  [default: scrub]"
)
@options.yes
@options.tenant
@options.as_json
def erase(
    user: str | None, namespace: str | None, whole_tenant: bool, scrub: bool, yes: bool, tenant: str, as_json: bool
) -> None:
    """Remove USER from every table and from Redis, and print a receipt."""
    if (user is not None) + (namespace is not None) + whole_tenant != 1:
        raise click.UsageError("give either a USER or --whole-tenant, or else a --namespace")
    who = f"every user of the tenant {tenant!r}" if whole_tenant else str(Space(tenant, user, namespace))
    # A script that names one user has said all that there is to ask.
    _agreed(f"Erase {who} for good?", yes or (user is not None and not sys.stdin.isatty()))
    with Memory(tenant=tenant) as memory:
        if namespace is not None:
            counts = memory.erase_namespace(namespace, scrub=scrub).counts
        else:
            counts = (memory.erase_tenant(scrub=scrub) if user is None else memory.erase(user, scrub=scrub)).counts
    if as_json:
        echo_json(counts)
    elif counts:
        table(f"Erased {who}", [(kind, f"{count:,}") for kind, count in counts.items()], styles=("cyan", ""))
    else:
        click.echo(printable(f"Nothing was stored of {who}."))


@click.command()
@click.argument("user", required=False)
@click.option("--output", "-o", help="The file to write.  [default: standard output]")
@click.option("--tenant", help="The tenant.  [default: all; with a USER, default]")
def export(user: str | None, output: str | None, tenant: str | None) -> None:
    """Write USER, a tenant or everything as JSON Lines."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with Memory(tenant="default" if tenant is None else tenant) as memory:
        counts = memory.export(
            user, to=sys.stdout if output in (None, "-") else str(output), all_tenants=tenant is None and user is None
        )
    click.echo(f"Exported {_sizes(counts)}.", err=True)


@click.command("import")
@click.argument("file")
@click.option("--tenant", help="Put the users into this tenant.  [default: each into their own]")
@click.option("--user", help="Whose Mem0 memories they are, where they do not say.")
@options.spec
@options.as_json
def import_(file: str, tenant: str | None, user: str | None, spec: str, as_json: bool) -> None:
    """Add the users of an export (all of them or, at any fault, none), or memories that were exported from Mem0."""
    with Memory(tenant="default" if tenant is None else tenant, spec=spec) as memory:
        if not _is_own_export(file):
            from afterword_worker.cli.mem0 import import_mem0

            return import_mem0(memory, file, user, as_json)
        if user is not None:
            raise click.UsageError("--user is for Mem0's memories; an export of Afterword names its users")
        counts = memory.import_file(file, all_tenants=tenant is None)
    return echo_json(counts) if as_json else click.echo(f"Imported {_sizes(counts)}.")


def _is_own_export(file: str) -> bool:
    """By its header, in any encoding. A pipe is not looked into, since it can be read only once."""
    with suppress(OSError):
        if Path(file).is_file():
            with Path(file).open("rb") as opened:
                head = opened.read(1024).replace(b"\0", b"")
            return bool(re.match(rb'[^{\[]*\{[^{}]*"format"\s*:\s*"%b"' % FORMAT.encode(), head))
    return False


def _sizes(counts: dict[str, int]) -> str:
    return ", ".join(plural(counts.get(kind, 0), kind) for kind in ("user", "session", "message", "change"))


def _agreed(question: str, already: bool) -> bool:
    if not already and not sys.stdin.isatty():
        raise click.UsageError("there is no terminal to ask at; add --yes")
    return already or click.confirm(printable(question), abort=True, err=True)
