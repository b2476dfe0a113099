"""The `afterword` command: a thin skin over the client and the worker."""

import gc
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import click

from afterword.errors import AfterwordError, ConfigError, InvalidInput
from afterword_worker.cli.output import printable

_MODULES = {
    "control": ("history", "set", "forget", "rollback"),
    "data": ("rebuild", "erase", "export", "import"),
    "evaluate": ("eval",),
    "knowledge": ("search", "remember"),
    "operate": ("worker", "status", "retry", "migrate"),
    **{name: (name,) for name in ("ingest", "keys", "mcp", "serve", "show")},
}
_HOMES = {command: f"{__name__}.{module}" for module, commands in _MODULES.items() for command in commands}


class _Lazy(Mapping[str, click.Command]):
    """Most of a command's time is its imports, so it has none of the others'."""

    def __getitem__(self, name: str) -> click.Command:
        if (home := _HOMES[name]) not in sys.modules:
            gc.disable()  # what imports make lasts, so no collection need look through it, now or at the exit
            try:
                import_module(home)
            finally:
                gc.freeze()
                gc.enable()
        found = vars(sys.modules[home]).values()
        return next(each for each in found if isinstance(each, click.Command) and each.name == name)

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AfterwordError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, InvalidInput | ConfigError) else 1)


@click.group(
    cls=_Commands, commands=_Lazy(), context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="afterword")
def main() -> None:
    """Memory for LLM agents: rolling summaries and typed user profiles, in SQL.

    Settings come from AFTERWORD_* variables and from afterword.toml.
    """
