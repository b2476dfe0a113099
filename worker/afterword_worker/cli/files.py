"""Reading conversations from JSON and JSON Lines files."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.submission import read_submission

MAX_FILE_BYTES = 256 * 2**20
_SHAPES = "a list of chat messages, or records with user_id, session_id and messages"
_RECORD_KEYS = ("user_id", "session_id", "turn_id", "agent_id", "spec", "metadata", "at")
_SPELLINGS = {"userid": "user_id", "sessionid": "session_id", "timestamp": "at", "created_at": "at", "createdat": "at"}
_BLANK = re.compile(r"[\s\ufeff]*")  # files that were joined end to end have a byte-order mark at each seam


@dataclass(frozen=True)
class Record:
    """`arguments` are those of `enqueue`, and have been checked."""

    arguments: dict[str, Any]
    user_id: str
    session_id: str
    specs: list[str]


def read_file(path: Path, defaults: dict[str, Any]) -> list[Record]:
    """`defaults` fill in what a record does not say."""
    items = list(_items(path))
    if items and all(isinstance(item, dict) and "messages" not in item for _, item in items):
        if not any("role" in item for _, item in items):
            raise InvalidInput(
                f"{items[0][0]}: neither a message (no role) nor a record (no messages); expected {_SHAPES}"
            )
        conversations: dict[str, tuple[str, dict[str, Any]]] = {}
        for place, item in items:  # one by one, so that a fault is reported with its own place
            _checked({"messages": item, "user_id": "-", "session_id": "-"}, place, single=True)
            whose = {key: item[key] for key in ("user_id", "session_id") if key in item}  # as in a table's export
            first: tuple[str, dict[str, Any]] = (place if whose else str(path), whose | {"messages": []})
            conversations.setdefault(json.dumps(whose, default=str), first)[1]["messages"].append(item)
        items = list(conversations.values())

    records, seen = [], Counter[str]()
    for place, item in items:
        item = {"messages": item} if isinstance(item, list) else item
        if not isinstance(item, dict) or not isinstance(item.get("messages"), list):
            raise InvalidInput(f"{place}: expected {_SHAPES}")
        arguments = defaults | {key: item[key] for key in _RECORD_KEYS if item.get(key) is not None}
        arguments["messages"] = list(map(_plain_keys, item["messages"]))
        if arguments["user_id"] is None:
            raise InvalidInput(f"{place}: no user_id; say whose conversation this is with --user")
        if arguments["session_id"] is None:
            # Named by how it opens: the same wherever the file lies and however it grows, and unlike a namesake's.
            opening = json.dumps([arguments["user_id"], arguments["messages"][:2]], sort_keys=True, default=str)
            seen[opening] += 1
            arguments["session_id"] = (
                f"{path.stem[:200]}-{sha256(f'{opening}{seen[opening]}'.encode()).hexdigest()[:6]}"
            )
        given = _checked(arguments, place)
        # The same record gets the same turn id in every run, and a repeat within the file gets another.
        said = [given.user_id, given.session_id, *(message.identity for message in given.messages)]
        seen[digest := sha256(json.dumps([*said, str(given.at)]).encode()).hexdigest()[:32]] += 1
        arguments.setdefault("turn_id", f"file:{digest}:{seen[digest]}")
        if given.messages:
            records.append(Record(arguments, given.user_id, given.session_id, given.specs))
    if not records:
        raise InvalidInput(f"{path} holds no messages; expected {_SHAPES}")
    return records


def _checked(arguments: dict[str, Any], place: str, *, single: bool = False) -> Any:
    try:
        return read_submission(tenant="-", **arguments)
    except InvalidInput as error:
        cause = re.sub(r"^messages\[0\]", "the message", str(error)) if single else error
        raise InvalidInput(f"{place}: {cause}") from None


def _items(path: Path) -> Iterator[tuple[str, Any]]:
    """The file's messages or records, each with its place."""
    values = list(_values(path))
    if len(values) == 1 and isinstance(values[0][1], list):
        yield from ((f"{path}, item {number}", _plain_keys(item)) for number, item in enumerate(values[0][1], 1))
    else:
        yield from ((f"{path}, line {line}", _plain_keys(value)) for line, value in values)


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InvalidInput(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB; split it into several files")
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8 JSON") from None
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InvalidInput(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"
            ) from None
        except (RecursionError, ValueError):
            raise InvalidInput(f"{path}, line {line}: nested too deeply, or a number is too long") from None
        yield line, value


def _plain_keys(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    return {_SPELLINGS.get(name := key.strip().lower(), name): value for key, value in item.items()}
