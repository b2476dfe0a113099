"""`afterword ingest`."""

import logging
import sys
from typing import Any

import click

from afterword import Memory
from afterword.config import load_settings
from afterword.errors import InvalidInput
from afterword.messages import read_id
from afterword.text import plural
from afterword_worker.cli import options
from afterword_worker.cli.ingestion import Ingestion
from afterword_worker.cli.output import start_logging
from afterword_worker.cli.progress import Tally, passed_over
from afterword_worker.files.records import read_records
from afterword_worker.files.sources import Sources


def _encoding(_context: object, _option: object, name: str | None) -> str | None:
    try:
        " ".encode(name or "utf-8")
    except LookupError:
        raise click.BadParameter("not an encoding; Excel's CSV is cp1252 in western Europe and America") from None
    return name


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False), metavar="FILE...")
@click.option("--user", help="Whose conversation it is, where the file does not say.")
@click.option("--session", help="The session, where the file does not say.  [default: named after the file]")
@click.option("--spec", "specs", multiple=True, default=["default"], show_default=True, help="A spec; may be repeated.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"], case_sensitive=False), help="How to read 01/02/2026.")
@click.option("--encoding", callback=_encoding, help="Of files that are neither UTF-8 nor UTF-16, such as cp1252.")
@options.tenant
@options.default_spec
@click.option("--no-digest", is_flag=True, help="Only store. It needs no model; a worker digests the messages later.")
@click.option("--dry-run", is_flag=True, help="Check the files, and show prompts and cost. Store and call nothing.")
@options.yes
@options.as_json
def ingest(
    files: tuple[str, ...],
    user: str | None,
    session: str | None,
    specs: tuple[str, ...],
    date_order: str | None,
    encoding: str | None,
    tenant: str,
    no_digest: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **default_spec: Any,
) -> None:
    """Store conversations, digest them, and print what was learned.

    A FILE is JSON, JSON Lines, CSV, a ChatGPT or Claude export, a zip, a folder, or - for standard input.

    With Redis, or beside a running worker, the digesting is left to the workers unless the model, schema or mode is
    given here. Running it again adds nothing, so it also resumes.
    """
    start_logging(logging.WARNING)
    if no_digest and any(default_spec.values()):
        raise click.UsageError("--no-digest takes no model, schema or mode; give those to `afterword worker`")
    settings, tally = load_settings(**default_spec), Tally()
    defaults: dict[str, Any] = {"tenant": tenant, "spec": list(specs)}
    for name, value in (("user", user), ("session", session)):
        defaults[f"{name}_id"] = None if value is None else read_id(value, f"--{name}")
    sources = Sources(files, encoding, tally.fault)
    if sources.passed_over:
        click.echo(passed_over(sources), err=True)

    if dry_run:
        from afterword_worker.cli.preview import Preview

        preview = Preview(settings)
        for name in specs:
            preview.check(name)
        records = read_records(sources, defaults, tally.fault, date_order=date_order, check_spec=preview.check)
        tally.follow(map(preview.add, records), sources)
        preview.show(tally, as_json=as_json)
    else:
        with Memory(tenant=tenant) as memory:
            run = Ingestion(memory, settings, tally, None if no_digest else default_spec)
            for name in specs:
                run.check(name)
            records = read_records(sources, defaults, tally.fault, date_order=date_order, check_spec=run.check)
            try:
                run.store(records, sources, as_json=as_json)
                run.finish(asks=not yes and sys.stdin.isatty(), as_json=as_json)
            except KeyboardInterrupt:
                click.echo("\nStopped. What is stored is kept, and the same command goes on from there.", err=True)
                sys.exit(130)
    if bad := tally.counts["bad"]:
        raise InvalidInput(f"{plural(bad, 'fault')} in the input, listed above; the same command adds what you correct")
