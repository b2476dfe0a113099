"""Content parts with a `type` tag. OpenAI, Anthropic, LangChain and Vercel borrow each other's, so they share this."""

from collections.abc import Iterator
from itertools import groupby

from afterword.errors import InvalidInput
from afterword.formats.data import Data, as_data, as_text, data_of, each, placeholder, text_of
from afterword.formats.reading import Call, Piece, Result, Sign

_TEXT = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image"), "[image]"),
    **dict.fromkeys(("audio", "input_audio", "output_audio"), "[audio]"),
    **dict.fromkeys(("video", "video_url", "input_video"), "[video]"),
    **dict.fromkeys(("document", "input_file", "container_upload", "text-plain", "search_result"), "[file]"),
}
_FILES = ("file", "media")
_SOURCES = {"source", "data", "base64", "file", "file_data", "file_id", "file_url", "image_url", "input_audio"}
_UNSAID = {"thinking", "redacted_thinking", "reasoning", "redacted-reasoning", "reasoning_text", "reasoning_content"}


def pieces(content: object, place: str) -> Iterator[Piece]:
    if isinstance(content, str):
        yield content
    elif content is None or isinstance(content, list | tuple):
        found: list[Piece] = []
        is_cited = False
        for raw, where in each(content, place):
            data = {"text": raw} if isinstance(raw, str) else data_of(raw, where, "a content part")
            is_cited |= bool(data.get("citations"))
            found += part(data, where)
        # Anthropic cuts a sentence into blocks where a citation starts or ends.
        for is_text, run in groupby(found, lambda piece: is_cited and isinstance(piece, str)):
            alike = list(run)
            yield from ["".join(map(str, alike))] if is_text else alike
    else:
        raise InvalidInput(f"{place} must be a string, a list of parts or null, not {type(content).__name__}")


def part(data: Data, place: str) -> Iterator[Piece]:
    kind = str(data.get("type") or ("text" if "text" in data else "")).strip().lower()
    if kind in _TEXT or kind in _MEDIA or kind in _FILES:
        yield _shown(data, kind, place)
    elif kind in ("tool_use", "tool_call"):  # Anthropic, LangChain
        yield Call(data.get("id"), data.get("name"), data.get("input", data.get("args")))
    elif kind == "tool_result":
        yield Result(data.get("tool_use_id"), data.get("name"), result_text(data.get("content"), place))
    elif kind == "tool-call":  # Vercel's messages for the model
        yield Call(data.get("toolCallId"), data.get("toolName"), data.get("input", data.get("args")))
    elif kind == "tool-result":
        output = data.get("result") if (tagged := as_data(data.get("output"))) is None else tagged.get("value")
        yield Result(data.get("toolCallId"), data.get("toolName"), result_text(output, place))
    elif kind not in _UNSAID:
        yield Sign.UNKNOWN


def result_text(output: object, place: str) -> str:
    """What a tool returned: text, content parts, or any data, which is kept as JSON."""
    if not isinstance(output, list | tuple) or not any(shown := [_in_result(item, place) for item in output]):
        return "" if output is None else as_text(output, f"the tool result in {place}")
    pairs = zip(output, shown, strict=True)
    return "\n".join(as_text(item, f"the tool result in {place}") if text is None else text for item, text in pairs)


def _in_result(item: object, place: str) -> str | None:
    """None for data that merely has a key called type, such as a directory's entry."""
    data = as_data(item) or {}
    kind = str(data.get("type")).strip().lower()
    is_media = (kind in _MEDIA or kind in _FILES) and not data.keys().isdisjoint(_SOURCES)
    return _shown(data, kind, place) if is_media or (kind in _TEXT and isinstance(data.get(_TEXT[kind]), str)) else None


def _shown(data: Data, kind: str, place: str) -> str:
    if kind in _TEXT:
        return text_of(data, _TEXT[kind], place)
    return _MEDIA.get(kind) or placeholder(data.get("mediaType") or data.get("mimeType") or data.get("mime_type"))
