"""The OpenAI Agents SDK: a session whose history is Afterword's, with the user's memory at its head."""

import logging
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, cast
from uuid import uuid4

from agents import FunctionTool, RunContextWrapper, SessionSettings, TResponseInputItem

from afterword.adapters.session import AnyMemory, SessionMemory
from afterword.adapters.turns import Turn, said
from afterword.errors import InvalidInput, StoreUnavailable
from afterword.masking import mask
from afterword.messages import ChatMessage, Message
from afterword.store import session_end
from afterword.text import to_json
from afterword.tools import Definition, definitions

log = logging.getLogger("afterword")


class AfterwordSession:
    """The SDK reads a session before it shows it the new input, so `search` also needs `with_input` as the run's
    `session_input_callback`.
    """

    session_settings: SessionSettings | None = None

    def __init__(self, memory: AnyMemory, user_id: str, session_id: str, **options: Any) -> None:
        options.setdefault("include_tools", True)
        self._session: SessionMemory[Any] = SessionMemory(memory, user_id, session_id, **options)
        self.session_id = self._session.session_id
        self._is_search_due = self._was_answered = False

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """`limit` counts the history. Memory comes before it as one system message."""
        context = await self._session.aload()
        self._is_search_due = self._session.search and limit is None
        self._was_answered = bool(context.messages) and context.messages[-1]["role"] != "user"
        items = [item for body in context.messages for item in _items(body)]
        return context.inject(items if limit is None else items[max(len(items) - limit, 0) :]) if limit != 0 else []

    async def with_input(
        self, history: list[TResponseInputItem], new: list[TResponseInputItem]
    ) -> list[TResponseInputItem]:
        self._is_search_due = False
        if self._session.search:
            history = (await self._session.aload(Turn.last_of(new).question)).inject(history)
        return [*history, *new]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if self._is_search_due:
            self._is_search_due = False
            log.warning("memory was not searched: run with RunConfig(session_input_callback=session.with_input)")
        was_answered, self._was_answered = self._was_answered, False
        await self._session.awaited(self._add, said(items), was_answered)

    async def pop_item(self) -> TResponseInputItem | None:
        """Forget the last message, with what was learned from it."""
        return await self._session.awaited(self._pop)

    async def clear_session(self) -> None:
        """Forget this session, with what was learned from it alone."""
        session = self._session
        await session.awaited(session.memory.forget, session.user_id, session_id=session.session_id)

    def _add(self, new: list[Message], was_answered: bool) -> None:
        """The SDK adds each item once. Only a question without an answer comes again, when a failed run is retried."""
        session, asked = self._session, [m.text for m in takewhile(lambda message: message.role == "user", new)]
        if asked and not was_answered:
            try:
                last = session.memory._database.read(session_end.last_kept, session._names, len(asked))
            except StoreUnavailable as error:
                return session.memory._tolerate(error)
            waiting = [Message(row.body).text for row in reversed(last) if row.body["role"] == "user"]
            if waiting and (waiting == asked or waiting == list(map(mask, asked))):
                new = new[len(asked) :]
        session.record(Turn([], new), id=uuid4().hex)
        return None

    def _pop(self) -> TResponseInputItem | None:
        session = self._session
        for last in session.memory._database.read(session_end.last_kept, session._names, 1):
            session.memory.forget(session.user_id, message_id=last.message_id, session_id=session.session_id)
            return cast(TResponseInputItem, list(_items(last.body))[-1])
        return None


def tools(select: Callable[[Any], AfterwordSession] | None = None, **options: Any) -> list[FunctionTool]:
    """The memory tools, for the session that is the run's `context`, or that `select` finds in it."""

    def tool(own: Definition) -> FunctionTool:
        async def run(wrapper: RunContextWrapper[Any], arguments: str) -> str:
            found = select(wrapper.context) if select else wrapper.context
            if not isinstance(found, AfterwordSession):
                raise InvalidInput(
                    f"the memory tools found {type(found).__name__} in the run's context; pass context=session, "
                    "or say where it is: tools(lambda context: context.session)"
                )
            return (await found._session.tools().acall(own.name, arguments)).text

        return FunctionTool(own.name, own.description, own.schema(strict=True), run)

    return [tool(own) for own in definitions(**options)]


def _items(body: ChatMessage) -> Iterator[Any]:
    """They carry no ids, for which the API would want the reasoning items that went with them."""
    message = Message(body)
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": body.get("tool_call_id", ""), "output": message.text}
    elif message.text:
        yield {"role": message.role, "content": message.text}
    for call in message.calls:
        target = call.get("function") or call["custom"]
        arguments = target["arguments"] if "arguments" in target else to_json({"input": target["input"]})
        yield {"type": "function_call", "call_id": call.get("id", ""), "name": target["name"], "arguments": arguments}
