"""JSON and JSON Lines as a stream: each outermost value, or for a list each of its items.

The standard decoder runs over a moving window. Event parsers such as ijson give no line numbers, and give up on a whole
export at half an emoji or a NaN.
"""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, TextIO

from afterword_worker.files.items import MAX_RECORD_CHARS, TOO_LONG, UNDECODABLE, Item, Report, is_decoded

MAX_DEPTH = 100
_TOO_DEEP = f"nested too deeply; the limit is {MAX_DEPTH} levels"
_NESTS = frozenset((dict, list))
_CHUNK = 2**20
_CUT = 16  # a token that the window's end has cut short fails within this many characters of it
_SOLID = re.compile(r"[^\s\ufeff]")  # files that were joined end to end have a byte-order mark at each seam
_NEXT_RECORD, _NEXT_LIST = re.compile(r"\n\ufeff?[\[{]"), re.compile(r"\n\ufeff?\[")
_decode = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class _Broken(Exception):
    """The value's end is not known, so neither is the start of the next."""


class _Window:
    def __init__(self, file: TextIO) -> None:
        self.file, self.text, self.at = file, "", 0
        self.line, self.column = 1, 1

    def more(self) -> bool:
        """It doubles, so a long value is parsed a bounded number of times over."""
        held = len(self.text) - self.at
        read = self.file.read(max(min(held, MAX_RECORD_CHARS - held), _CHUNK))
        if read:
            self.text, self.at = self.text[self.at :] + read, 0
        return bool(read)

    def position(self, index: int) -> tuple[int, int]:
        if (last := self.text.rfind("\n", self.at, index)) < 0:
            return self.line, self.column + index - self.at
        return self.line + self.text.count("\n", self.at, index), index - last

    def move(self, index: int) -> None:
        (self.line, self.column), self.at = self.position(index), index

    def find(self, pattern: re.Pattern[str] = _SOLID) -> str:
        """Move to the last character of the next match, and return it. Empty at the end of the file."""
        while not (match := pattern.search(self.text, self.at)):
            self.move(max(len(self.text) - 2, self.at))
            if not self.more():
                self.move(len(self.text))
                return ""
        self.move(match.end() - 1)
        return match[0][-1]

    def value(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = _decode(self.text, self.at)
                if end < len(self.text) - _CUT or not self.more():
                    source = self.text[self.at : end]
                    self.move(end)
                    return value, source
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(self.text) - _CUT or error.msg.startswith("Unterminated")
                if is_cut and len(self.text) - self.at > MAX_RECORD_CHARS:
                    raise _Broken(TOO_LONG) from None
                if not is_cut or not self.more():
                    raise self.invalid(error.msg.removesuffix(" at"), error.pos) from None
            except RecursionError:
                raise _Broken(_TOO_DEEP) from None
            except ValueError:
                raise _Broken("a number is too long") from None

    def invalid(self, why: str, index: int) -> _Broken:
        line, column = self.position(index)
        return _Broken(f"not valid JSON: {why} at line {line}, column {column}")


def read_values(file: TextIO, name: str, report: Report) -> Iterator[Item]:
    window, arrays = _Window(file), count(1)
    while first := window.find():
        array, place = next(arrays) if first == "[" else 0, name
        try:
            for number in _items(window) if array else [0]:
                place = f"{name}, line {window.line}" + (f", item {number}" if array else "")
                value, source = window.value()
                if fault := _fault(value, source):
                    report(place, fault)
                else:
                    yield Item(place, value, len(source), array)
        except _Broken as error:
            if not array:
                window.move(window.at + 1)
            rest = window.find(_NEXT_LIST if array else _NEXT_RECORD)
            report(place, f"{error}; the rest of the {'list' if rest else 'file'} is not read" if array else str(error))


def _items(window: _Window) -> Iterator[int]:
    """Stops at the start of each item, which the caller then takes."""
    for number in count(1):
        window.move(window.at + 1)
        if window.find() == "]":
            break
        yield number
        if (after := window.find()) == "]":
            break
        if after != ",":
            raise window.invalid("Expecting ',' or ']' after it" if after else "the file ends", window.at)
    window.move(window.at + 1)


def _fault(value: Any, source: str) -> str | None:
    if len(source) > MAX_RECORD_CHARS:
        return TOO_LONG
    if not is_decoded(source):
        return UNDECODABLE
    level = [value] if type(value) in _NESTS else []
    for _ in range(MAX_DEPTH):
        level = [
            item for node in level for item in (node.values() if type(node) is dict else node) if type(item) in _NESTS
        ]
        if not level:
            return None
    return _TOO_DEEP
