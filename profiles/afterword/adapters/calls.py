"""One call of an API in OpenAI's manner, chat completions or responses, from its arguments to its stored turn."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any
from uuid import uuid4

from afterword.adapters.session import SessionMemory
from afterword.adapters.streams import Stream
from afterword.adapters.turns import Turn
from afterword.context import Context

Arguments = dict[str, Any]


class Call(ABC):
    """The reply is stored once: whole, or as far as the text had come when its stream was closed."""

    def __init__(self, session: SessionMemory[Any], arguments: Arguments) -> None:
        self.session, self.arguments = session, arguments
        self.is_done = False
        self._id: str | None = None
        self._text: list[str] = []
        self.turn = self._turn()

    def prepared(self) -> Arguments:
        return self._with(self.session.background(self.turn))

    def opened(self) -> None:
        """A stream may be dropped without a word, so the question is stored before it is read."""
        self._record([])

    def answered(self, result: Any) -> None:
        self._record(self._reply(result))

    def ended(self, reply: list[Any] | None = None) -> None:
        if not self.is_done:
            self.is_done = True
            if reply := reply or ([{"role": "assistant", "content": "".join(self._text)}] if self._text else []):
                self._record(reply)

    @abstractmethod
    def take(self, event: Any) -> list[Any] | None:
        """Note one event of a stream. Returns the reply if that was the last of it."""

    @abstractmethod
    def _turn(self) -> Turn: ...

    @abstractmethod
    def _with(self, context: Context[Any]) -> Arguments: ...

    @abstractmethod
    def _reply(self, result: Any) -> list[Any]: ...

    def _record(self, reply: list[Any]) -> None:
        self._id = self.session.record(self.turn, reply, resumes=self.turn.has_results, id=self._id)


class ChatCall(Call):
    def _turn(self) -> Turn:
        self._calls: dict[object, Arguments] = {}
        self.arguments["messages"] = list(self.arguments.get("messages") or ())  # any iterable will do for the SDK
        return Turn.last_of(self.arguments["messages"])

    def _with(self, context: Context[Any]) -> Arguments:
        return self.arguments | {"messages": context.inject(self.arguments["messages"])}

    def _reply(self, result: Any) -> list[Any]:
        return [choice.message for choice in (result.choices or ())[:1]]

    def take(self, event: Any) -> list[Any] | None:
        chunk = getattr(event, "chunk", event)  # the SDK's `stream` helper wraps each chunk in an event
        choice = next((choice for choice in getattr(chunk, "choices", None) or () if not choice.index), None)
        if choice is None:
            return None
        if text := getattr(choice.delta, "content", None) or getattr(choice.delta, "refusal", None):
            self._text.append(text)
        for piece in getattr(choice.delta, "tool_calls", None) or ():
            place = piece.id if piece.index is None else piece.index  # some servers send whole calls, unnumbered
            call = self._calls.setdefault(place, {"id": None, "function": {"name": "", "arguments": ""}})
            call["id"] = call["id"] or piece.id
            for key in ("name", "arguments"):
                call["function"][key] += getattr(piece.function, key, None) or ""
        if not choice.finish_reason:
            return None
        return [{"role": "assistant", "content": "".join(self._text), "tool_calls": list(self._calls.values())}]


class ResponsesCall(Call):
    def _turn(self) -> Turn:
        given = self.arguments.get("input") or []
        self._items = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
        if given and not isinstance(given, str):
            self.arguments["input"] = self._items
        # A conversation that the provider keeps has grown with every call, so no call repeats another.
        anchor = uuid4().hex if self.arguments.get("conversation") else self.arguments.get("previous_response_id")
        return Turn.last_of(self._items, str(anchor or ""))

    def _with(self, context: Context[Any]) -> Arguments:
        """Instructions, unlike input, are not carried into later responses, so no stale memory piles up there."""
        if not context.text:
            return self.arguments
        if self.arguments.get("prompt") and not self.arguments.get("instructions"):  # they would displace its own
            return self.arguments | {"input": context.inject(self._items)}
        own = self.arguments.get("instructions")
        return self.arguments | {"instructions": f"{own}\n\n{context.text}" if own else context.text}

    def _reply(self, result: Any) -> list[Any]:
        return [{"object": "response", "output": result.output}]

    def take(self, event: Any) -> list[Any] | None:
        if event.type in ("response.output_text.delta", "response.refusal.delta"):
            self._text.append(event.delta)
        self.is_done |= event.type in ("response.failed", "error")
        return self._reply(event.response) if event.type in ("response.completed", "response.incomplete") else None


def blocking(send: Callable[..., Any], begin: Callable[..., Call]) -> Callable[..., Any]:
    """A call that raises stores nothing, so the application's retry is the first that memory hears of it."""

    @wraps(send)
    def call(*args: Any, **kwargs: Any) -> Any:
        made = begin(*args, **kwargs)
        result = send(**made.prepared())
        if made.arguments.get("stream"):
            made.opened()
            return Stream(result, made)
        made.answered(result)
        return result

    return call


def awaited(send: Callable[..., Awaitable[Any]], begin: Callable[..., Call]) -> Callable[..., Awaitable[Any]]:
    @wraps(send)
    async def call(*args: Any, **kwargs: Any) -> Any:
        made = begin(*args, **kwargs)
        result = await send(**await made.session.awaited(made.prepared))
        if made.arguments.get("stream"):
            await made.session.awaited(made.opened)
            return Stream(result, made)
        await made.session.awaited(made.answered, result)
        return result

    return call
