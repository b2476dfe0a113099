"""One conversation of a ChatGPT export: a tree, of which only the way to `current_node` was kept by its user."""

import re
from collections.abc import Iterator

from afterword.errors import InvalidInput
from afterword.formats.data import (
    MAX_MESSAGES,
    Data,
    as_data,
    data_of,
    each,
    json_in,
    role_of,
    text_of,
    time_of,
    too_many,
)
from afterword.formats.reading import Piece, Reading, Sign

_UNSAID = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")
_HIDING = ("is_visually_hidden_from_conversation", "is_thinking_preamble_message")
_MEDIA = {
    "image_asset_pointer": "[image]",
    "audio_asset_pointer": "[audio]",
    "real_time_user_audio_video_asset_pointer": "[audio]",
}
# Private-use marks, which are drawn as links and widgets, and the older citations in brackets.
_ENTITY = re.compile("\ue200(?:product_)?entity\ue202([^\ue200\ue201]*)\ue201")
_MARK = re.compile(" ?(?:\ue200[^\ue200\ue201]*\ue201|【[0-9:]+†[^【】]*】)|[\ue200-\ue206]")


def read(data: Data, place: str, reading: Reading) -> None:
    reading.is_known, start = True, len(reading.messages)
    for key, node in _kept(data, place):
        if node.get("message") is None:
            continue
        where = f"{place}.mapping[{key[:40]!r}].message"
        message = data_of(node["message"], where)
        author = data_of(message.get("author"), f"{where}.author").get("role")
        about = as_data(message.get("metadata")) or {}
        is_hidden = message.get("channel") == "analysis" or any(about.get(flag) for flag in _HIDING)
        if not is_hidden and author != "tool" and (message.get("recipient") or "all") == "all":
            pieces = list(_pieces(data_of(message.get("content") or {}, f"{where}.content"), f"{where}.content"))
            if author == "user" and about.get("attachments") and not any(str(piece).strip() for piece in pieces):
                pieces = ["[file]"]
            at = time_of(message, where, ["create_time"])
            reading.say(role_of(author, where), pieces, where, message.get("id") or key, at)
    reading.date(start, time_of(data, place, ["create_time"]))


def _kept(data: Data, place: str) -> list[tuple[str, Data]]:
    given = data_of(data["mapping"] or {}, f"{place}.mapping")
    if len(given) > MAX_MESSAGES:
        raise too_many(f"{place}.mapping")
    nodes = {str(key): data_of(node, f"a node of {place}.mapping") for key, node in given.items()}
    key = str(data.get("current_node"))
    if key not in nodes and nodes:  # the newest leaf
        parents = {str(node.get("parent")) for node in nodes.values()}
        key = max(reversed(nodes), key=lambda key: (key not in parents, _written(nodes[key])))
    way: dict[str, Data] = {}
    while key in nodes:
        if key in way:
            raise InvalidInput(f"{place}.mapping has the node {key[:40]!r} among its own parents")
        way[key], key = nodes[key], str(nodes[key].get("parent"))
    return list(way.items())[::-1]


def _written(node: Data) -> float:
    at = (as_data(node.get("message")) or {}).get("create_time")
    return at if isinstance(at, int | float) else 0


def _name(entity: re.Match[str]) -> str:
    """The mark holds a list: a kind, the name, and more."""
    return str(fields[1]) if isinstance(fields := json_in(entity[1]), list) and len(fields) > 1 else ""


def _pieces(content: Data, place: str) -> Iterator[Piece]:
    kind = content.get("content_type", "text")
    if kind == "code":
        yield text_of(content, "text", place)
    elif kind in ("text", "multimodal_text"):
        found = [
            ({"text": raw} if isinstance(raw, str) else data_of(raw, where, "a part"), where)
            for raw, where in each(content.get("parts"), f"{place}.parts")
            if raw is not None
        ]
        is_transcribed = any(part.get("content_type") == "audio_transcription" for part, _ in found)
        for part, where in found:
            if (tag := str(part.get("content_type", "text"))) in ("text", "audio_transcription"):
                yield _MARK.sub("", _ENTITY.sub(_name, text_of(part, "text", where)))
            elif not (is_transcribed and _MEDIA.get(tag) == "[audio]"):
                yield _MEDIA.get(tag, Sign.UNKNOWN)
    elif kind not in _UNSAID:
        yield Sign.UNKNOWN
