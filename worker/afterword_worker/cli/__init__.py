"""The `afterword` command: a thin skin over the client and the worker."""

from typing import Any

import click

from afterword.errors import AfterwordError, ConfigError, InvalidInput
from afterword_worker.cli.control import forget, history, rollback, set_
from afterword_worker.cli.data import erase, export, import_, rebuild
from afterword_worker.cli.evaluate import eval_
from afterword_worker.cli.ingest import ingest
from afterword_worker.cli.keys import keys
from afterword_worker.cli.knowledge import remember, search
from afterword_worker.cli.mcp import mcp
from afterword_worker.cli.operate import migrate, retry, status, worker
from afterword_worker.cli.output import printable
from afterword_worker.cli.serve import serve
from afterword_worker.cli.show import show


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AfterwordError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, InvalidInput | ConfigError) else 1)


@click.group(
    cls=_Commands,
    commands=[
        ingest,
        show,
        search,
        remember,
        eval_,
        worker,
        serve,
        keys,
        mcp,
        status,
        retry,
        migrate,
        history,
        set_,
        forget,
        rollback,
        rebuild,
        erase,
        export,
        import_,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="afterword")
def main() -> None:
    """Memory for LLM agents: rolling summaries and typed user profiles, in SQL.

    Settings come from AFTERWORD_* variables and from afterword.toml.
    """
