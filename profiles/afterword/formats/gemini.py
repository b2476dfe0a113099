"""Gemini: `{role, parts}`. Parts have no type tag, keys are in camelCase or snake_case, and dumps carry nulls."""

from collections.abc import Iterator
from typing import Any

from afterword.formats import parts
from afterword.formats.data import Data, as_data, data_of, each, objects, placeholder, role_of, text_of, time_of
from afterword.formats.reading import Call, Piece, Reading, Result, Sign


def read(data: Data, place: str, reading: Reading) -> None:
    role = role_of(data.get("role") or "user", place)
    reading.say(role, _pieces(data.get("parts"), f"{place}.parts"), place, data.get("id"), time_of(data, place))


def read_request(data: Data, place: str, reading: Reading) -> None:
    """As in the SDK, a string or a part among the contents is the user's."""
    reading.is_known = True
    if given := _get(data, "system_instruction"):
        given = (as_data(given) or {}).get("parts", given)
        reading.say("system", _pieces(given, f"{place}.system_instruction"), place)
    for raw, where in each(_listed(data["contents"]), f"{place}.contents"):
        content = as_data(raw) or {}
        read(content if "parts" in content or "role" in content else {"parts": raw}, where, reading)


def read_response(data: Data, place: str, reading: Reading) -> None:
    """Its first candidate. A blocked prompt has none."""
    candidate, where = next(objects(data["candidates"], f"{place}.candidates"), (data, place))
    content = data_of(candidate.get("content") or {}, f"{where}.content")
    at = time_of(data, place, ["create_time", "createTime"])
    read({**content, "role": "model", "at": at}, f"{where}.content", reading)


def _pieces(given: object, place: str) -> Iterator[Piece]:
    for raw, where in each(_listed(given), place):
        part = {"text": raw} if isinstance(raw, str) else data_of(raw, where, "a part")
        if part.get("thought"):
            continue
        if part.get("text") is not None:
            yield text_of(part, "text", where)
        elif found := _get(part, "function_call"):
            call = data_of(found, f"{where}.function_call")
            yield Call(call.get("id"), call.get("name"), call.get("args"))
        elif found := _get(part, "function_response"):
            result = data_of(found, f"{where}.function_response")
            yield Result(result.get("id"), result.get("name"), parts.result_text(_output(result), where))
        elif found := _get(part, "inline_data") or _get(part, "file_data"):
            yield placeholder(_get(data_of(found, f"the media of {where}"), "mime_type"))
        elif not _get(part, "thought_signature"):
            yield Sign.UNKNOWN


def _output(result: Data) -> object:
    """The API takes only objects, so a plain value comes under one of two customary keys."""
    response = as_data(result.get("response")) or {}
    return next(iter(response.values())) if list(response) in (["output"], ["result"]) else result.get("response")


def _get(data: Data, key: str) -> Any:
    first, second = key.split("_")
    return data.get(key) or data.get(first + second.title())


def _listed(given: object) -> object:
    return given if given is None or isinstance(given, list | tuple) else [given]
