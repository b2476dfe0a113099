"""What one call of `enqueue` hands over, checked whole before anything is stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from afterword.errors import InvalidInput
from afterword.formats import read_messages
from afterword.masking import mask, mask_data
from afterword.messages import Message, read_id, read_time
from afterword.rewriting import in_body
from afterword.text import clean_json

MAX_METADATA_CHARS = 16_000
MAX_METADATA_DEPTH = 32


@dataclass(frozen=True, slots=True)
class Submission:
    tenant: str
    user_id: str
    session_id: str
    messages: list[Message]
    specs: list[str]
    turn_id: str | None
    agent_id: str | None
    at: datetime | None
    metadata: dict[str, Any] | None
    final: bool
    bulk: bool
    skipped: int = 0  # parts and items of a type that no reader knows

    def masked(self) -> "Submission":
        messages = [replace(message, body=in_body(message.body, mask)) for message in self.messages]
        return replace(self, messages=messages, metadata=mask_data(self.metadata))


def read_submission(
    messages: object,
    *,
    tenant: object,
    user_id: object,
    session_id: object,
    spec: object = "default",
    turn_id: object = None,
    agent_id: object = None,
    at: object = None,
    metadata: object = None,
    final: object = False,
    bulk: object = False,
) -> Submission:
    names = spec if isinstance(spec, list | tuple | set) else [spec]
    if not names:
        raise InvalidInput("spec is an empty list; name at least one spec")
    reading = read_messages(messages)
    return Submission(
        tenant=read_id(tenant, "tenant"),
        user_id=read_id(user_id, "user_id"),
        session_id=read_id(session_id, "session_id"),
        messages=reading.messages,
        specs=sorted({read_id(name, "spec") for name in names}),
        turn_id=None if turn_id is None else read_id(turn_id, "turn_id"),
        agent_id=None if agent_id is None else read_id(agent_id, "agent_id"),
        at=None if at is None else read_time(at, "at"),
        metadata=None if metadata is None else read_metadata(metadata),
        final=bool(final),
        bulk=bool(bulk),
        skipped=reading.skipped,
    )


def read_metadata(given: object, name: str = "metadata") -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{name} must be a dict, not {type(given).__name__}")
    try:
        text = json.dumps(dict(given), ensure_ascii=False, allow_nan=False, default=to_jsonable_python)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} cannot be stored as JSON: {error}") from None
    if len(text) > MAX_METADATA_CHARS:
        raise InvalidInput(f"{name} has {len(text):,} characters as JSON; the limit is {MAX_METADATA_CHARS:,}")
    level = [data := json.loads(text)]
    for _ in range(MAX_METADATA_DEPTH):
        inner = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
        level = [item for item in inner if isinstance(item, dict | list)]
    if level:
        raise InvalidInput(f"{name} is nested more than {MAX_METADATA_DEPTH} levels deep")
    return dict(clean_json(data))
