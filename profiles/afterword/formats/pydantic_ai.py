"""PydanticAI: `{kind, parts}` without roles. A request holds the user's words beside tool results and retries."""

from collections.abc import Iterator

from afterword.formats import parts
from afterword.formats.data import Data, as_data, data_of, each, objects, placeholder, role_of, text_of, time_of
from afterword.formats.reading import Call, Piece, Reading, Result, Sign

_MEDIA = {"image-url": "[image]", "audio-url": "[audio]", "video-url": "[video]", "document-url": "[file]"}
_UNSAID = ("thinking", "compaction", "retry-prompt", "retry-feedback", "instruction", "capability")
_BOOKKEEPING = ("-delta", "-baseline", "-digest")


def read(data: Data, place: str, reading: Reading) -> None:
    reading.is_known, at = True, time_of(data, place)
    found = objects(data["parts"], f"{place}.parts", "a part")
    if data["kind"] == "response":
        return reading.say(
            "assistant", [piece for part, where in found for piece in _pieces(part, where)], place, at=at
        )
    for part, where in found:
        role = {"system-prompt": "system", "user-prompt": "user"}.get(kind := str(part.get("part_kind")), "tool")
        role = role_of(part.get("speaker"), where) if kind == "speech" else role
        pieces = list(_pieces(part, where))
        if role != "tool" or any(isinstance(piece, Result) for piece in pieces):
            reading.say(role, pieces, where, at=time_of(part, where) or at)
        else:
            reading.skipped += len(pieces)
    return None


def _pieces(part: Data, place: str) -> Iterator[Piece]:
    kind, content, name = str(part.get("part_kind")), part.get("content"), part.get("tool_name")
    if kind in ("text", "system-prompt"):
        yield text_of(part, "content", place)
    elif kind in ("user-prompt", "file"):
        for item, where in each(content if isinstance(content, list | tuple) else [content], f"{place}.content"):
            yield item if isinstance(item, str) else _content(data_of(item, where, "text or media"), where)
    elif kind == "speech":
        yield str(part.get("transcript") or "[audio]")
    elif kind == "tool-call":
        yield Call(part.get("tool_call_id"), name, part.get("args"))
    elif kind == "tool-return" or (kind == "retry-prompt" and name):
        content = (
            [_media(item) or item for item in content] if isinstance(content, list) else _media(content) or content
        )
        yield Result(part.get("tool_call_id"), name, parts.result_text(content, place))
    elif kind not in _UNSAID and not kind.endswith(_BOOKKEEPING):
        yield Sign.UNKNOWN


def _content(item: Data, place: str) -> Piece:
    if item.get("kind") == "text-content":
        return text_of(item, "content", place)
    return _media(item) or ("" if item.get("kind") == "cache-point" else Sign.UNKNOWN)


def _media(raw: object) -> str | None:
    item = as_data(raw) or {}
    if (kind := str(item.get("kind"))) in ("binary", "uploaded-file"):
        return placeholder(item.get("media_type") or item.get("_media_type"))
    return _MEDIA.get(kind)
