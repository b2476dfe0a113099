"""What the commands that run until they are stopped have in common."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from afterword_worker.cli.output import start_logging

log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    envvar="AFTERWORD_LOG_FORMAT",
    help="[default: text on a terminal, otherwise json]",
)


@contextmanager
def until_stopped(logs: str | None) -> Iterator[None]:
    """SIGTERM and Ctrl-C unwind the block, and are then no error."""
    start_logging(logging.INFO, as_json=logs == "json" or (logs is None and not sys.stderr.isatty()))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _drain)
    try:
        yield
    except KeyboardInterrupt:
        logging.getLogger("afterword").info("stopped")
        deadline = threading.Timer(1.5, os._exit, [0])  # in case a silent database still holds a thread
        deadline.daemon = True
        deadline.start()


def _drain(*_: object) -> None:
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # a second Ctrl-C does not wait; nothing is lost
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt
