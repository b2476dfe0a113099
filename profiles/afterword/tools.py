"""Tools with which an agent's own model reads and writes one user's memory. The application says whose."""

import asyncio
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from sqlalchemy import Connection

from afterword.client.awaited import AsyncMemory
from afterword.client.base import Namespaces, maybe_id, read_namespaces
from afterword.client.memory import Memory
from afterword.errors import InvalidInput, NotFound, StoreUnavailable, choices
from afterword.formats.data import as_data
from afterword.knowledge.item import AGENT, Item
from afterword.messages import read_id
from afterword.spec import DAY
from afterword.store.agent_forgetting import AgentForgetting
from afterword.text import clean, one_line, to_json
from afterword.tool_definitions import MAX_TEXT_CHARS, Definition, definitions
from afterword.tool_results import MAX_RESULT_CHARS, MESSAGE, Row, clipped, fitted, shown

__all__ = ["AGENT", "MAX_RESULT_CHARS", "Definition", "Result", "Tools", "definitions"]

_LISTED = 200


class Result(NamedTuple):
    """For the model: JSON, or what was wrong with the call."""

    text: str
    is_error: bool = False


class Tools:
    """It holds no state, so make one for each request or keep it. Without a session there are no notes."""

    def __init__(
        self,
        memory: Memory[Any] | AsyncMemory[Any],
        user_id: str,
        session_id: str | None = None,
        *,
        namespace: Namespaces = None,
        agent_id: str | None = None,
        spec: str | None = None,
        read_only: bool = False,
        without: Collection[str] = (),
    ) -> None:
        self._thread = memory._run if isinstance(memory, AsyncMemory) else asyncio.to_thread
        own = memory._memory if isinstance(memory, AsyncMemory) else memory
        self._memory, self._tolerate = own.for_tenant(own.tenant), own._tolerate
        self._memory._best_effort = False  # an outage must not look to the model like an empty memory
        self._user, self._namespaces, self._spec = read_id(user_id, "user_id"), read_namespaces(namespace)[1:], spec
        self._session, self._agent = maybe_id(session_id, "session_id"), maybe_id(agent_id, "agent_id")
        self.definitions = definitions(in_session=session_id is not None, read_only=read_only, without=without)
        self.names = [tool.name for tool in self.definitions]

    def openai(self) -> list[Any]:
        """The `tools` of a chat completion, also for litellm."""
        return [{"type": tool.pop("type"), "function": tool} for tool in self.openai_responses()]

    def openai_responses(self) -> list[Any]:
        return [
            {"type": "function", "name": tool.name, "description": tool.description}
            | {"parameters": tool.schema(strict=True), "strict": True}
            for tool in self.definitions
        ]

    def anthropic(self) -> list[Any]:
        return [{"name": t.name, "description": t.description, "input_schema": t.schema()} for t in self.definitions]

    def dispatch(self, call: object) -> Any:
        """Run one tool call, an SDK's object or its JSON. Returns the message, item or block that answers it there."""
        data = as_data(call) or {}
        if data.get("type") == "tool_use":
            text, is_error = self.call(data.get("name"), data.get("input"))
            return {"type": "tool_result", "tool_use_id": data.get("id"), "content": text, "is_error": is_error}
        if data.get("type") == "function_call":
            text = self.call(data.get("name"), data.get("arguments")).text
            return {"type": "function_call_output", "call_id": data.get("call_id"), "output": text}
        if function := as_data(data.get("function")):
            text = self.call(function.get("name"), function.get("arguments")).text
            return {"role": "tool", "tool_call_id": data.get("id"), "content": text}
        raise InvalidInput(
            "dispatch takes one of a chat message's tool_calls, a function_call item or a tool_use block, "
            f"not this {type(call).__name__}"
        )

    def call(self, name: object, arguments: object = None) -> Result:
        """The model's mistakes come back as text. The application's, and an outage without `best_effort`, raise."""
        try:
            if name not in self.names:
                raise InvalidInput(f"there is no tool {str(name)[:64]!r}; {choices(str(name)[:64], self.names)}")
            given = self.definitions[self.names.index(str(name))].read(arguments)
            return Result(to_json(getattr(self, f"_{name}")(**given)))
        except InvalidInput as error:
            return Result(f"Error: {clipped(clean(str(error)))}", True)
        except StoreUnavailable as error:
            self._tolerate(error)
            return Result("Error: memory is unavailable for now; go on without it", True)

    async def adispatch(self, call: object) -> Any:
        return await self._thread(partial(self.dispatch, call))

    async def acall(self, name: object, arguments: object = None) -> Result:
        return await self._thread(partial(self.call, name, arguments))

    def _search_memory(self, query: str, kind: str | None, **options: Any) -> Row:
        options |= {"kinds": kind, "session_id": self._session if kind == "note" else None}
        hits = self._memory.search(query, self._user, namespace=self._namespaces, spec=self._spec, **options)
        return fitted("results", [shown(hit) for hit in hits])

    def _read_profile(self) -> Row:
        """If not all fits, the longest lists lose their first items."""
        seen, rows, spec = Counter[str](), [], self._memory._published(self._spec)
        for value in reversed(self._memory.explain(self._user, spec=self._spec).values):
            seen[value.field] += 1
            held = value.value if len(to_json(value.value)) <= MAX_TEXT_CHARS else clipped(str(value.value))
            row = {"field": value.field, "value": held, "date": f"{value.confirmed_at:%Y-%m-%d}"}
            is_locked = value.pinned or value.by is not None or spec.is_read_only(value.field)
            marks = {"locked": is_locked, "stale": value.stale}
            rows.append((seen[value.field], row | {name: True for name, holds in marks.items() if holds}))
        result = fitted("profile", [row for _, row in sorted(rows, key=lambda pair: pair[0])])
        return result | {"profile": sorted(result["profile"], key=lambda row: row["field"])}

    def _read_notes(self) -> Row:
        summary = self._memory.load(self._user, self._session, spec=self._spec, max_tokens=0, last_turns=0).summary
        notes = [shown(note) for note in self._latest(self._session)]
        return fitted("notes", notes, {"summary": clipped(summary)} if summary else {})

    def _remember(self, text: str, days: int | None, scope: str = "user") -> Row:
        """A model often repeats a call, so what it has stored lately is not stored again."""
        session, plain = self._session if scope == "session" else None, one_line(text).casefold()
        same = (item for item in self._latest(session) if item.by == AGENT and one_line(item.text).casefold() == plain)
        old = next(same, None)
        if old and not (days or old.expires_at):
            return {"remembered": shown(old)}
        marks: Row = {"by": AGENT, "agent_id": self._agent, "checked": True, "spec": self._spec}
        item = self._memory.remember(
            text, self._user, session, ttl=days * DAY if days else float("inf"), id=old.id if old else None, **marks
        )
        return {"remembered": shown(item)}

    def _forget(self, id: str | None, field: str | None, value: str | None) -> Row:
        if (id is None) == (field is None) or (value is not None and field is None):
            raise InvalidInput("give either id, or field and maybe its value")
        memory = self._memory
        author = memory._author(self._user, None, AGENT, self._spec, self._agent)

        def forget(connection: Connection) -> None:
            act = AgentForgetting(connection, author, memory._assumed)
            if id is None:
                act.value(read_id(field, "field"), value)
            elif id.startswith(MESSAGE):
                session, _, message = id.removeprefix(MESSAGE).partition("/")
                act.message(read_id(unquote(session), "id"), read_id(message, "id"))
            else:
                act.item(read_id(id, "id"), self._session)

        try:
            memory._remove(forget)
        except NotFound:
            raise InvalidInput("this user has no such memory; take an id or a field from another memory tool") from None
        return {"forgotten": True}

    def _latest(self, session: str | None) -> list[Item]:
        kind = "fact" if session is None else "note"
        return self._memory.memories(self._user, kinds=kind, session_id=session, limit=_LISTED, spec=self._spec).items
