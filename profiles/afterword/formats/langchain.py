"""LangChain: message objects, `{type, content}`, `{type, data}` and `{lc, id, kwargs}`."""

import re

from afterword.formats import chat, parts
from afterword.formats.data import ROLES, Data, as_data, data_of, role_of, time_of
from afterword.formats.reading import Call, Piece, Reading, Result

# LangChain draws one whenever a message is constructed, so a history that is built anew has other ids each time.
_DRAWN_ID = re.compile(r"lc_[0-9a-f-]{36}")
_CLASS_ENDING = re.compile(r"message(chunk)?$")


def kind_of(data: Data) -> str | None:
    """None if this is not LangChain's."""
    path = data.get("id") if "lc" in data else None
    name = path[-1] if isinstance(path, list) and path else data.get("type")
    kind = _CLASS_ENDING.sub("", str(name).strip().lower())
    has_body = "content" in data or "data" in data or "kwargs" in data
    return kind if has_body and (kind in ROLES or kind in ("chat", "remove")) else None


def read(outer: Data, place: str, reading: Reading) -> None:
    kind = kind_of(outer)
    data = outer if "content" in outer else data_of(outer.get("kwargs", outer.get("data")), f"the body of {place}")
    extra = as_data(data.get("additional_kwargs")) or {}
    if kind == "remove" or (
        kind in ("human", "user") and extra.get("lc_source")
    ):  # a summary or notice in the user's role
        reading.is_known = True
        return None
    role = role_of(data.get("role") if kind == "chat" else kind, place)
    id, at = None if _DRAWN_ID.fullmatch(str(data.get("id"))) else data.get("id"), time_of(data, place)
    if role == "function":
        return chat.read({**data, "role": role, "id": id}, place, reading)
    if role == "tool":
        result = Result(data.get("tool_call_id"), data.get("name"), parts.result_text(data.get("content"), place))
        return reading.say(role, [result], place, id, at)
    calls = [
        call
        for key in ("tool_calls", "invalid_tool_calls")
        for call in chat.calls({"tool_calls": data.get(key)}, place)
    ]
    calls = calls or list(chat.calls(extra, f"{place}.additional_kwargs"))
    said: list[Piece] = list(parts.pieces(_without_calls(data.get("content")), f"{place}.content"))
    said = [piece for piece in said if not (calls and isinstance(piece, Call))]  # the content repeats them
    return reading.say(role, [*said, *calls], place, id, at, data.get("name"))


def _without_calls(content: object) -> object:
    """Over the Responses API the content holds that API's own items for the calls."""
    if not isinstance(content, list):
        return content
    return ["" if (as_data(item) or {}).get("type") == "function_call" else item for item in content]
