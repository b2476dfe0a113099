"""`afterword ingest`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from afterword import Memory
from afterword.config import load_settings
from afterword.errors import ConfigError, DigestFailed
from afterword.text import plural
from afterword_worker.cli import options
from afterword_worker.cli.files import Record, read_file
from afterword_worker.cli.output import console, echo_json, start_logging
from afterword_worker.cli.show import gather, present
from afterword_worker.worker import Worker

if TYPE_CHECKING:
    from rich.progress import Progress

_SHOWN_USERS = 5


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option("--user", help="Whose conversation it is, where the file does not say.")
@click.option("--session", help="The session, where the file does not say.  [default: named after the file]")
@click.option("--spec", "specs", multiple=True, default=["default"], show_default=True, help="A spec; may be repeated.")
@options.tenant
@options.default_spec
@click.option("--dry-run", is_flag=True, help="Show the prompts and their token counts. Store and call nothing.")
@options.as_json
def ingest(
    files: tuple[Path, ...],
    user: str | None,
    session: str | None,
    specs: tuple[str, ...],
    tenant: str,
    dry_run: bool,
    as_json: bool,
    **default_spec: Any,
) -> None:
    """Store conversations from JSON or JSON Lines files, digest them, and print what was learned.

    With Redis, or beside a running worker, the digesting is left to the workers unless the model, schema or mode is
    given here. Running it again adds nothing.
    """
    start_logging(logging.WARNING)
    defaults = {"user_id": user, "session_id": session, "spec": list(specs)}
    records = [record for path in files for record in read_file(path, defaults)]
    settings = load_settings(**default_spec)
    if dry_run:
        from afterword_worker.cli.preview import preview

        return preview(records, settings, as_json=as_json)

    with Memory(tenant=tenant) as memory:
        wanted = {name for record in records for name in record.specs}
        for name in wanted:
            memory.status(records[0].user_id, spec=name)  # refuses an unknown spec before anything is stored
        served = {name for worker in memory.status(records[0].user_id).workers for name in worker["specs"]}
        here = any(default_spec.values()) or not (settings.redis_url or wanted <= served)
        worker = Worker(**default_spec) if here else None
        if worker and (unserved := wanted - set(worker.specs)):
            raise ConfigError(f"no model is set for the spec {min(unserved)!r}; give --model, or choose a --spec")

        counts, failure = _store(memory, records), None
        sessions = {(record.user_id, name): record.session_id for record in records for name in record.specs}
        try:
            if worker:
                _digest(memory, worker)
            elif not settings.redis_url:
                for user_id, name in sessions:
                    memory.flush(user_id, spec=name, timeout=None)
        except DigestFailed as error:
            failure = error
        shown = list(sessions.items())[: None if as_json else _SHOWN_USERS] if here or not settings.redis_url else []
        results = [gather(memory, user_id, session_id, name) for (user_id, name), session_id in shown]
        pending = memory.status().pending

    if as_json:
        echo_json(counts | {"pending": pending} | (results[0] if len(results) == 1 else {}) | {"users": results})
    else:
        known = f"; {counts['duplicates']:,} were there already" if counts["duplicates"] else ""
        click.echo(f"Stored {plural(counts['stored'], 'message')}{known}.")
        for result in results if not failure else ():
            present(result)
        if not results:
            click.echo("The workers will digest them; `afterword status` shows how far they are.")
        elif len(sessions) > len(results):
            click.echo(f"\n{plural(len(sessions) - len(results), 'more profile')}: `afterword show USER` prints one.")
    if failure:
        raise failure
    return None


def _store(memory: Memory, records: list[Record]) -> dict[str, int]:
    last = {(record.user_id, record.session_id, *record.specs): record for record in records}
    counts = {"stored": 0, "duplicates": 0}
    with _progress() as progress:
        for record in progress.track(records, description="Storing records"):
            final = last[record.user_id, record.session_id, *record.specs] is record
            receipt = memory.enqueue(**record.arguments, final=final, bulk=True)
            counts["stored"] += receipt.stored
            counts["duplicates"] += receipt.duplicates
    return counts


def _digest(memory: Memory, worker: Worker) -> None:
    if not (total := sum(memory.status(spec=name, all_tenants=True).pending for name in worker.specs)):
        return worker.publish()
    click.echo(f"Digesting {plural(total, 'message')}...", err=True)
    progress = _progress()
    task = progress.add_task("Digesting messages", total=total)
    try:  # the bar starts late, so that it does not draw over a download's
        worker.run(
            burst=True, on_ready=progress.start, progress=lambda left: progress.update(task, completed=total - left)
        )
    finally:
        progress.stop()
    return None


def _progress() -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

    out = console(stderr=True)
    columns = (SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=out, transient=True, redirect_stdout=False, disable=not out.is_terminal)
