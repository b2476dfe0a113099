"""What all readers write to: they name a message's pieces, and `Reading` makes messages of the one model from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from typing import Any, NamedTuple

from afterword.errors import InvalidInput
from afterword.formats import own_tools
from afterword.formats.data import as_text
from afterword.messages import ChatMessage, Message, read_id
from afterword.text import clean, without_context

MAX_TURN_CHARS = 2_000_000


class Call(NamedTuple):
    """`kind` is "function", "custom", or "legacy" for OpenAI's `function_call`."""

    id: object
    name: object
    arguments: object
    kind: str = "function"


class Result(NamedTuple):
    id: object
    name: object
    text: str


class Sign(Enum):
    UNKNOWN = "a part of a type that no reader knows"
    STEP = "the start of another model call within one message"


Piece = str | Call | Result | Sign


@dataclass(slots=True)
class Reading:
    messages: list[Message] = field(default_factory=list)
    skipped: int = 0
    stranger: str | None = None  # the first item of an unknown type, which names the format if nothing else is known
    is_known: bool = False
    run: object = None  # the agent's run that wrote the latest message, where a format says so
    _turn_chars: int = 0
    _waiting: dict[str, str] = field(default_factory=dict)  # the latest calls that have no result yet: id to name

    def say(
        self,
        role: str,
        pieces: Iterable[Piece],
        place: str,
        id: object = None,
        at: datetime | None = None,
        name: object = None,
    ) -> None:
        """One message of a format. It becomes several where it holds tool results; they share its id."""
        self.is_known = True
        own = None if id is None or id == "" else read_id(id, f"{place}.id")
        for texts, calls, results in self._steps(role, pieces):
            if role == "assistant":
                self._speech(role, texts, calls, place, own, at, name)
            for result in results:
                self._result(result, place, own, at)
            if role != "assistant" and (texts or not results):  # providers want results straight after their calls
                self._speech(role, texts, [], place, own, at, name)

    def add(self, message: Message, place: str) -> None:
        self.is_known, body = True, message.body
        size = 0 if body["role"] == "user" else self._turn_chars
        self._count(size + len(body["content"] or ""), place)
        if self._waiting and body["role"] != "tool" and "tool_calls" not in body:
            self._waiting = {}
        self.messages.append(message)

    def call(self, call: Call, place: str, at: datetime | None = None) -> None:
        """A call that is an item of its own joins the assistant's message before it, as it does in a chat."""
        if self.messages and self.messages[-1].role == "assistant":
            self.messages[-1].body.setdefault("tool_calls", []).append(self._call(call, place))
        else:
            self.say("assistant", [call], place, at=at)

    def date(self, start: int, at: datetime | None) -> None:
        """Give a time to each message from `start` on that has none: that of the one before it, or else `at`."""
        at = at or next((message.at for message in self.messages[start:] if message.at), None)
        for index in range(start, len(self.messages)):
            at = self.messages[index].at or at
            if at and not self.messages[index].at:
                self.messages[index] = replace(self.messages[index], at=at)

    def _steps(self, role: str, pieces: Iterable[Piece]) -> Iterator[tuple[list[str], list[Call], list[Result]]]:
        step: tuple[list[str], list[Call], list[Result]] = ([], [], [])
        for piece in pieces:
            if step[2] and role == "assistant" and (piece is Sign.STEP or isinstance(piece, str)):
                yield step
                step = ([], [], [])
            if isinstance(piece, str):
                step[0].append(piece)
            elif isinstance(piece, Result):
                step[2].append(piece)
            elif isinstance(piece, Call) and role == "assistant":
                step[1].append(piece)
            elif piece is not Sign.STEP:
                self.skipped += 1
        yield step

    def _speech(
        self,
        role: str,
        texts: list[str],
        calls: list[Call],
        place: str,
        id: str | None,
        at: datetime | None,
        name: object,
    ) -> None:
        text = spoken(role, "\n".join(filter(None, texts)))
        body: ChatMessage = {"role": role, "content": text} | ({"name": clean(str(name))} if name else {})
        if calls:
            self._waiting = {}
            made = [self._call(call, place) for call in calls]
            is_legacy = calls[0].kind == "legacy"
            body |= {"function_call": made[0]["function"]} if is_legacy else {"tool_calls": made}
            body["content"] = text or None
        if calls or text.strip() or role in ("tool", "function"):
            self.add(Message(body, id, at), place)

    def _call(self, call: Call, place: str) -> dict[str, Any]:
        """Without an id a call is known by its name, which is the same whichever part of the history is sent."""
        name = clean(str(call.name or ""))
        key = clean(str(call.id)) if call.id else _named(name, len(self._waiting))
        self._waiting[key] = name
        given = {} if call.arguments is None else call.arguments
        text = clean(own_tools.arguments(name, as_text(given, f"a tool call in {place}")))
        self._count(self._turn_chars + len(key) + len(name) + len(text), place)
        kind, holder = ("custom", "input") if call.kind == "custom" else ("function", "arguments")
        return {"id": key, "type": kind, kind: {"name": name, holder: text}}

    def _result(self, result: Result, place: str, id: str | None, at: datetime | None) -> None:
        alike = (key for key, name in self._waiting.items() if not result.name or name == result.name)
        key = clean(str(result.id or next(alike, None) or _named(result.name or "", 0)))
        self._waiting.pop(key, None)
        self.add(Message({"role": "tool", "content": spoken("tool", result.text), "tool_call_id": key}, id, at), place)

    def _count(self, size: int, place: str) -> None:
        if size > MAX_TURN_CHARS:
            raise InvalidInput(f"{place} brings its turn to {size:,} characters; the limit is {MAX_TURN_CHARS:,}")
        self._turn_chars = size


def _named(name: object, number: int) -> str:
    return f"call_{number}_{name}"[:40]


def spoken(role: str, text: str) -> str:
    """Open-weight models put their reasoning before the answer, in the same string."""
    if role in ("tool", "function"):
        text = own_tools.result(text)
    if "<" not in text:
        return clean(text)
    if role == "assistant" and text.lstrip().startswith("<think>"):
        text = text.partition("</think>")[2].lstrip()
    return without_context(clean(text))
