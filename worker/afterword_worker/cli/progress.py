"""What `afterword ingest` says while it works, on standard error."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from afterword import Receipt
from afterword.text import clean, plural
from afterword_worker.cli.output import console, printable
from afterword_worker.files.sources import Sources

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_KEPT_FAULTS = 1000
_NAMED_FILES = 3


class Tally:
    """What has been stored, and what could not be."""

    def __init__(self) -> None:
        self.counts = {"stored": 0, "duplicates": 0, "skipped": 0, "bad": 0}
        self.errors: list[dict[str, str]] = []
        self._bar: Progress | None = None

    def fault(self, place: str, cause: str) -> None:
        self.counts["bad"] += 1
        if len(self.errors) < _KEPT_FAULTS:
            self.errors.append({"place": clean(place), "error": clean(cause)})
        line = printable(clean(f"{place}: {cause}"))
        if self._bar and not self._bar.disable:
            self._bar.console.print(line, soft_wrap=True)
        else:
            click.echo(line, err=True)

    def follow(self, receipts: Iterable[Receipt], sources: Sources) -> None:
        with bar() as self._bar:
            task = self._bar.add_task("Storing", total=None, note="")
            sources.on_read = lambda: self._show(task, sources)
            for receipt in receipts:
                for name in ("stored", "duplicates", "skipped"):
                    self.counts[name] += getattr(receipt, name)
                self._show(task, sources)
        self._bar = None

    def summary(self) -> str:
        counts = self.counts
        known = f"; {counts['duplicates']:,} were there already" if counts["duplicates"] else ""
        skipped = f" Skipped {plural(counts['skipped'], 'part')} of unknown type." if counts["skipped"] else ""
        return f"Stored {plural(counts['stored'], 'message')}{known}.{skipped}"

    def _show(self, task: "TaskID", sources: Sources) -> None:
        assert self._bar
        note = (
            f"{plural(self.counts['stored'] + self.counts['duplicates'], 'message')}, {sources.done / 1e6:,.0f} MB read"
        )
        self._bar.update(task, total=sources.total and sources.total + 1, completed=sources.done, note=note)


def passed_over(sources: Sources) -> str:
    names = sorted(sources.passed_over)
    listed = ", ".join(names[:_NAMED_FILES]) + (", ..." if len(names) > _NAMED_FILES else "")
    return printable(clean(f"Passed over {plural(len(names), 'file')} of another kind: {listed}"))


def bar() -> "Progress":
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    out = console(stderr=True)
    columns = (SpinnerColumn(), "{task.description}", BarColumn(30), "{task.fields[note]}", TimeElapsedColumn())
    return Progress(*columns, console=out, transient=True, redirect_stdout=False, disable=not out.is_terminal)
