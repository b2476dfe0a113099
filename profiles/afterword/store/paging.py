"""Pages of a list, and the cursors that lead from one to the next."""

import re
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from afterword.errors import InvalidInput

T = TypeVar("T")
TIME_AND_ID = r"(-?\d{1,12}(?:\.\d+)?(?:e-\d+)?)~(\d{1,18})"


@dataclass(frozen=True)
class Listing(Generic[T]):
    """`next` is the `cursor` of the following page, and None on the last."""

    items: list[T] = field(default_factory=list)
    next: str | None = None


def read_cursor(pattern: str, cursor: str | None) -> tuple[str, ...]:
    if cursor and not (found := re.fullmatch(pattern, str(cursor), re.ASCII)):
        raise InvalidInput("cursor is not one that an earlier page gave")
    return found.groups() if cursor and found else ()
