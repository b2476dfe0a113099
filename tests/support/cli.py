"""Running the `afterword` command within a test. A module that does so also imports the fixture `_own_logging`."""

import json
import logging

import pytest
from click.testing import CliRunner

from afterword_worker.cli import main


@pytest.fixture(autouse=True)
def _own_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.getLogger("afterword"), "level", logging.NOTSET)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def lines(items):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)
