"""One conversation of a Claude export. Where it branches, the way to its newest message is what its user kept."""

from collections.abc import Iterator
from mimetypes import guess_type

from afterword.formats import parts
from afterword.formats.data import Data, objects, placeholder, role_of, time_of
from afterword.formats.reading import Piece, Reading

_ROOT = "00000000-0000-4000-8000-000000000000"
_STAND_IN = "```\nThis block is not supported on your current device yet.\n```"


def read(data: Data, place: str, reading: Reading) -> None:
    reading.is_known, start = True, len(reading.messages)
    found = list(objects(data["chat_messages"], f"{place}.chat_messages", "a message"))
    for index in _kept(found, str(data.get("current_leaf_message_uuid"))):
        read_message(*found[index], reading)
    reading.date(start, time_of(data, place))


def read_message(data: Data, place: str, reading: Reading) -> None:
    reading.say(role_of(data.get("sender"), place), _pieces(data, place), place, data.get("uuid"), time_of(data, place))


def _kept(found: list[tuple[Data, str]], leaf: str) -> list[int]:
    """A message whose parent is not given, or not in the export, follows the one before it."""
    places = {str(message["uuid"]): index for index, (message, _) in enumerate(found) if message.get("uuid")}
    parents = [str(message.get("parent_message_uuid")) for message, _ in found]
    if places.keys().isdisjoint(parents):
        return list(range(len(found)))
    way: dict[int, None] = {}
    times = [at.timestamp() if (at := time_of(*item)) else 0 for item in found]
    inner = {places.get(parent) for parent in parents}
    index = places.get(leaf, max(range(len(found)), key=lambda index: (index not in inner, times[index], index)))
    while index >= 0 and index not in way:
        way[index] = None
        index = -1 if parents[index] == _ROOT else places.get(parents[index], index - 1)
    return list(way)[::-1]


def _pieces(data: Data, place: str) -> Iterator[Piece]:
    found = list(parts.pieces(data.get("content") or None, f"{place}.content"))
    if any(found) or len(found) < len(data.get("content") or ()):  # beside reasoning, `text` may repeat it
        yield from found
    elif isinstance(text := data.get("text"), str) and _STAND_IN in text:
        yield text.replace(_STAND_IN, "").strip()
    else:
        yield from parts.pieces(text, f"{place}.text")
    files = (file for key in ("attachments", "files") for file, _ in objects(data.get(key), f"{place}.{key}"))
    for name in dict.fromkeys(str(file.get("file_name")) for file in files):  # a document's text is not its sender's
        yield placeholder(guess_type(f"file.{name.rpartition('.')[2][:9]}")[0])
