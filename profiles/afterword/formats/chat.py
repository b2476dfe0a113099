"""`{role, content}`: OpenAI's chat messages and completions, and Anthropic's messages, which differ in their parts."""

from collections.abc import Iterator

from afterword.errors import InvalidInput
from afterword.formats import parts
from afterword.formats.data import TIME_KEYS, Data, data_of, objects, role_of, time_of
from afterword.formats.reading import Call, Piece, Reading, spoken
from afterword.messages import Message, read_id
from afterword.text import clean

_NO_ID = "__fake_id__"  # what the OpenAI Agents SDK writes for a provider that gives none
_INSTEAD = ("tool_calls", "function_call", "refusal", "audio", "reasoning", "reasoning_content")  # of content
_BESIDE = ("role", "id", "name", "type", "status", "tool_call_id", "metadata", *TIME_KEYS)
_TEXTUAL = (str, list, tuple, dict)


def read(data: Data, place: str, reading: Reading) -> None:
    role = role_of(data["role"], place)
    if "content" not in data and (other := next((key for key in ("text", "message") if key in data), None)):
        raise InvalidInput(f"{place} has {other!r} but no 'content'; a chat message keeps its text in content")
    if "content" not in data and not any(data.get(key) for key in _INSTEAD):
        others = [key for key, value in data.items() if key not in _BESIDE and value and isinstance(value, _TEXTUAL)]
        if others:
            keys = ", ".join(repr(str(key)[:30]) for key in others[:8])
            raise InvalidInput(f"{place} has the keys [{keys}] but no 'content'; put a message's text in content")
    id, at = id_of(data, place), time_of(data, place)
    if role != "function" and not (role == "tool" and data.get("tool_call_id")):
        return reading.say(role, _pieces(data, place), place, id, at, data.get("name"))
    body = {"role": role, "content": spoken(role, parts.result_text(data.get("content"), f"{place}.content"))}
    body |= {key: clean(str(data[key])) for key in ("name", "tool_call_id") if data.get(key)}
    return reading.add(Message(body, id, at), place)


def id_of(data: Data, place: str) -> str | None:
    return None if data.get("id") in (None, "", _NO_ID) else read_id(data["id"], f"{place}.id")


def read_completion(data: Data, place: str, reading: Reading) -> None:
    """Its first choice. The completion's id is not the message's."""
    choice, where = next(objects(data["choices"], f"{place}.choices"), (None, ""))
    if choice is None or choice.get("message") is None:
        raise InvalidInput(f"{place} has no choice with a message; join a stream's chunks into one message first")
    message = data_of(choice["message"], f"{where}.message")
    read({**message, "role": "assistant", "at": time_of(data, place, ["created"])}, f"{where}.message", reading)


def _pieces(data: Data, place: str) -> Iterator[Piece]:
    if (content := data.get("content")) is not None and content != "":
        yield from parts.pieces(content, f"{place}.content")
    elif data.get("refusal"):
        yield str(data["refusal"])
    elif data.get("audio"):
        yield str(data_of(data["audio"], f"{place}.audio").get("transcript") or "[audio]")
    yield from calls(data, place)


def calls(data: Data, place: str) -> Iterator[Call]:
    if data.get("function_call"):
        target = data_of(data["function_call"], f"{place}.function_call", "an object with a name and arguments")
        yield Call(None, target.get("name"), target.get("arguments"), "legacy")
        return
    for call, where in objects(data.get("tool_calls") or None, f"{place}.tool_calls", "a tool call"):
        if "args" in call:  # LangChain's
            yield Call(call.get("id"), call.get("name"), call["args"])
            continue
        kind, key = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
        target = data_of(call.get(kind), f"{where}.{kind}", f"an object with a name and {key}")
        yield Call(call.get("id"), target.get("name"), target.get(key), kind)
