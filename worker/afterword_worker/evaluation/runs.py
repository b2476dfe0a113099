"""A run's file: a line for its setup, then one for each finished conversation, so that it can be taken up again."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from afterword.config import read_text
from afterword.errors import InvalidInput
from afterword.text import to_json
from afterword_worker.evaluation.scoring import Result


def read_run(path: Path) -> tuple[dict[str, Any], list[Result]]:
    """A last line that was cut short is passed over."""
    lines = [line for line in read_text(path, "the run").split("\n") if line.strip().endswith("}")]
    reader, results = TypeAdapter(Result), {}
    try:
        setup = json.loads(lines[0])["afterword_eval"]
    except (ValueError, LookupError, TypeError):
        raise InvalidInput(f"{path} is not a run that `afterword eval` wrote") from None
    for line in lines[1:]:
        try:
            result = reader.validate_json(line)
            results[result.id] = result
        except ValueError:
            continue
    return setup, list(results.values())


def resume(path: Path, setup: dict[str, Any]) -> list[Result]:
    if not path.exists() or not path.stat().st_size:
        _append(path, {"afterword_eval": setup})
    earlier, results = read_run(path)
    if differing := [key for key in setup if setup[key] != earlier.get(key)]:
        raise InvalidInput(f"{path} is a run with another {differing[0]}; choose another --output")
    return results


def keep(path: Path, result: Result) -> None:
    _append(path, asdict(result))


def _append(path: Path, data: dict[str, Any]) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(("\n" if file.tell() else "") + to_json(data))
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
