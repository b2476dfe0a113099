"""What a parser yields, and the limits that all of them keep."""

from collections.abc import Callable
from typing import Any, NamedTuple

MAX_RECORD_CHARS = 64_000_000
TOO_LONG = f"more than {MAX_RECORD_CHARS:,} characters, which is the limit for one record"
UNDECODABLE = "not UTF-8 text; save the file as UTF-8, or name its --encoding"

Report = Callable[[str, str], None]  # hears the place and the cause of a fault


class Item(NamedTuple):
    """`array` tells apart the file's outermost lists, each of which may be a conversation. It is 0 outside them.

    `around` is what the record that held this message says of all its messages.
    """

    place: str
    value: Any
    size: int
    array: int = 0
    around: dict[str, Any] | None = None


def is_decoded(text: str) -> bool:
    """Files are opened with `surrogateescape`, so that a bad byte costs one record and not the file."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
