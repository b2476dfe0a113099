"""Writing to a terminal. Stored text is shown as text: it can neither move the cursor nor carry markup."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from afterword_worker.logs import Formatter

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else 120)


def echo_json(data: Any) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(data), indent=2))


def table(
    title: str, rows: Iterable[Sequence[object]], *, header: Sequence[str] = (), styles: Sequence[str] = ()
) -> None:
    """A titled block. Nothing is written if there are no rows."""
    from afterword_worker.cli.columns import laid_out, paint

    if not (cells := [[printable(str(cell)) for cell in row] for row in rows]):
        return
    out, styles = console(), styles or [""] * len(cells[0])
    styled = [(header, ["dim"] * len(header))] * bool(header) + [(row, styles) for row in cells]
    lines = [f"  {line}".rstrip() for line in laid_out(out, styled, out.width - 2)]
    click.echo("\n".join(["", paint(out, printable(title), "bold"), *lines]))


def short(text: str) -> str:
    return text if len(text) <= 600 else f"{text[:400]} […] {text[-150:]}"


def dollars(cost: float | None) -> str:
    return "price unknown" if cost is None else f"${cost:,.4f}"


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= pair[1] * 2), ("s", 1))
    return f"{seconds / size:.0f} {unit}"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # looked up each time, since a progress bar swaps it


def start_logging(level: int, *, as_json: bool = False) -> None:
    handler = _Handler()
    handler.setFormatter(Formatter(as_json=as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("afterword").setLevel(level)
