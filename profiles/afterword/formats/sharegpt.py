"""ShareGPT: `{from, value}`. A call is JSON text with a name and arguments, and an observation is its result."""

from afterword.formats import parts
from afterword.formats.data import Data, json_in, role_of, time_of
from afterword.formats.reading import Call, Reading, Result

_ASSISTANTS = ("chatgpt", "bard", "bing")


def read(data: Data, place: str, reading: Reading) -> None:
    speaker, value, at = str(data["from"]).strip().lower(), data["value"], time_of(data, place)
    if speaker == "function_call":
        for call in _calls(value):
            reading.call(call, place, at)
    elif speaker in ("observation", "tool", "function", "function_response"):
        reading.say("tool", [Result(None, None, parts.result_text(value, place))], place, data.get("id"), at)
    else:
        role = "assistant" if speaker in _ASSISTANTS else role_of(data["from"], place)
        reading.say(role, parts.pieces(value, f"{place}.value"), place, data.get("id"), at)


def _calls(value: object) -> list[Call]:
    value = json_in(value) if isinstance(value, str) else value
    return [
        Call(None, item["name"], item.get("arguments"))
        if isinstance(item, dict) and "name" in item
        else Call(None, "", item)
        for item in (value if isinstance(value, list) and value else [value])
    ]
