"""OpenAI's Responses API: a flat list of items, most of them without a role. Messages are read as a chat's are."""

from afterword.formats import chat, parts
from afterword.formats.data import Data, objects, time_of
from afterword.formats.reading import Call, Reading, Result

_UNSAID = ("reasoning", "item_reference", "compaction")
_OF_BUILT_IN_TOOLS = ("_call", "_call_output")


def read(data: Data, place: str, reading: Reading) -> None:
    kind, key, name, at = data["type"], data.get("call_id"), data.get("name"), time_of(data, place)
    if kind == "function_call":
        reading.call(Call(key, name, data.get("arguments")), place, at)
    elif kind == "custom_tool_call":
        reading.call(Call(key, name, data.get("input"), "custom"), place, at)
    elif kind in ("function_call_output", "custom_tool_call_output"):
        reading.say("tool", [Result(key, name, parts.result_text(data.get("output"), place))], place, at=at)
    elif kind in _UNSAID:
        reading.is_known = True
    else:
        reading.skipped += 1
        reading.is_known |= kind.endswith(_OF_BUILT_IN_TOOLS) or kind.startswith("mcp_")
        reading.stranger = reading.stranger or f"{place} has the type {kind[:40]!r}"


def read_response(data: Data, place: str, reading: Reading) -> None:
    reading.is_known, start = True, len(reading.messages)
    for item, where in objects(data.get("output"), f"{place}.output"):
        if item.get("type", "message") == "message":
            chat.read({"role": "assistant", **item}, where, reading)
        else:
            read({**item, "type": str(item["type"])}, where, reading)
    reading.date(start, time_of(data, place))
