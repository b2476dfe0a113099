"""The Vercel AI SDK's UI messages: `{id, role, parts}`, where one part holds a tool's call and its result."""

from collections.abc import Iterator

from afterword.formats import parts
from afterword.formats.data import Data, as_data, data_of, objects, placeholder, role_of, time_of
from afterword.formats.reading import Call, Piece, Reading, Result, Sign

_UNSAID = ("source", "source-url", "source-document")


def read(data: Data, place: str, reading: Reading) -> None:
    at = time_of(data, place) or time_of(as_data(data.get("metadata")) or {}, f"{place}.metadata", ["createdAt"])
    reading.say(role_of(data["role"], place), _pieces(data, place), place, data.get("id"), at)


def _pieces(data: Data, place: str) -> Iterator[Piece]:
    if not data.get("parts"):  # before version 4.2
        for call, where in objects(data.get("toolInvocations"), f"{place}.toolInvocations"):
            yield from _tool(call, call.get("toolName"), where)
        yield from parts.pieces(data.get("content"), f"{place}.content")
    for part, where in objects(data.get("parts"), f"{place}.parts", "a part"):
        kind = str(part.get("type"))
        if kind == "step-start":
            yield Sign.STEP
        elif kind == "tool-invocation" and "toolInvocation" in part:
            call = data_of(part["toolInvocation"], f"{where}.toolInvocation")
            yield from _tool(call, call.get("toolName"), where)
        elif kind == "dynamic-tool" or kind.startswith("tool-"):
            yield from _tool(part, part.get("toolName") or kind.removeprefix("tool-"), where)
        elif kind not in _UNSAID:
            yield from parts.part(part, where)
    for file, _ in objects(data.get("experimental_attachments"), f"{place}.experimental_attachments"):
        yield placeholder(file.get("contentType"))


def _tool(call: Data, name: object, place: str) -> Iterator[Piece]:
    if call.get("state") in ("input-streaming", "partial-call"):
        return
    yield Call(call.get("toolCallId"), name, call.get("input", call.get("args")))
    outcomes = [call[key] for key in ("output", "result", "errorText") if call.get(key) is not None]
    if outcomes or call.get("state") in ("output-available", "output-denied", "result"):
        yield Result(call.get("toolCallId"), name, parts.result_text(next(iter(outcomes), None), place))
