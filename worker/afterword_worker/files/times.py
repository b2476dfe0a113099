"""Times as logs and spreadsheets write them. 01/02/2026 is read only if the file or the user says which is the day."""

import re
from contextlib import suppress
from datetime import datetime

from dateutil import parser  # type: ignore[import-untyped]

from afterword.errors import InvalidInput
from afterword.messages import read_time

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([/.-])(\d\d?)\2(?:\d\d){1,2}(?!\d)")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_WHOLE = re.compile(r"\d{9,}([.,]\d+)?")
_ABSENT = frozenset(("", "0", "0.0", "null", "none", "nan", "nat", "n/a", "na", "-", "\\n"))
_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?(?!\d)|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d )|\d\d?/\d\d?/\d\d$")
_WRITTEN = re.compile(r"(?=.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(?=.*\b(19|20)\d\d\b)", re.I)
_EPOCH = re.compile(r"[12]\d{9}(\d{3}|\d{6}|[.,]\d+)?")
_OF_TIMES = re.compile(r"time|date|stamp|epoch|unix|creat|[_ -](at|on|ts|ms)$", re.I)
_NO_DATE = datetime(1, 1, 1)


class Times:
    """One for a file. `order` is "dmy", "mdy" or None."""

    def __init__(self, order: str | None) -> None:
        self._order = order
        self._shown: set[str] = set()
        self._doubt: tuple[str, str] | None = None

    def note(self, value: object, place: str) -> None:
        """Learn from a date that can be read only one way."""
        if self._order or not isinstance(value, str) or not (match := _DAY_AND_MONTH.search(value)):
            return
        if order := _evident(match):
            self._shown.add(order)
        elif int(match[1]) != int(match[3]):
            self._doubt = self._doubt or (place, value)

    def settle(self) -> tuple[str, str] | None:
        """After all are noted: the place and cause of a doubt that remains."""
        if len(self._shown) == 1:
            (self._order,) = self._shown
        return None if self._order or not self._doubt else (self._doubt[0], _ambiguous(self._doubt[1]))

    def read(self, value: object) -> datetime | None:
        if (text := str(value).strip()).lower() in _ABSENT:
            return None
        if _NUMBER.fullmatch(text) and text.count(".") < 2:
            if not _WHOLE.fullmatch(text):  # a spreadsheet's day number, or a rounded epoch time
                raise InvalidInput(f"the time {text[:40]} is not whole epoch seconds; write it as 2026-03-01 09:30")
            return _numbered(text.replace(",", "."))
        with suppress(InvalidInput):
            return read_time(text, "at")
        return read_time(self._spelled(text) or text, "at")

    def _spelled(self, text: str) -> datetime | None:
        order = None
        if match := _DAY_AND_MONTH.search(text):
            if not (order := self._order or _evident(match)) and int(match[1]) != int(match[3]):
                raise InvalidInput(_ambiguous(text))
            if int(match[3 if order == "dmy" else 1]) > 12:  # the parser would swap them without a word
                raise InvalidInput(f"the time {text[:40]!r} is not a date in the order {order}")
        # In JavaScript's "GMT+0100" the sign is the usual one; the parser would read it as POSIX does, reversed.
        text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)", "", text[:100])
        text = re.sub(r" \([\w ]+\)$", "", text)
        try:
            at: datetime = parser.parse(text, default=_NO_DATE, dayfirst=order == "dmy", tzinfos=_offset)
        except InvalidInput:
            raise
        except (ValueError, OverflowError):
            return None
        return None if at.year == _NO_DATE.year else at


def holds_times(title: str, cells: list[str]) -> bool:
    """Whether most of a column looks so. Ten digits are as often a telephone number, so their title must agree."""

    def is_time(text: str) -> bool:
        if _EPOCH.fullmatch(text):
            return bool(_OF_TIMES.search(title))
        return len(text) < 70 and bool(_DATE.match(text) or (_WRITTEN.match(text) and Times(None)._spelled(text)))

    filled = [text for cell in cells if (text := cell.strip()).lower() not in _ABSENT]
    with suppress(InvalidInput):
        return sum(map(is_time, filled)) * 2 > len(filled)
    return True  # a time with a zone's name, which will be refused in its row


def _numbered(text: str) -> datetime:
    """The count of digits tells the unit, within the years that chats are from."""
    digits = text.partition(".")[0]
    if len(digits) in (12, 14) and digits.startswith(("19", "20")):
        with suppress(ValueError):
            return read_time(datetime.strptime(digits.ljust(14, "0") + "Z", "%Y%m%d%H%M%S%z"), "at")
    elif len(digits) in (16, 19) and digits.startswith("1"):  # microseconds, nanoseconds
        return read_time(f"{digits[:10]}.{digits[10:16]}", "at")
    elif len(digits) in (9, 10, 13):
        return read_time(text, "at")
    raise InvalidInput(f"the time {text[:40]} is neither a date nor an epoch time; write it as 2026-03-01 09:30")


def _evident(match: re.Match[str]) -> str | None:
    return "mdy" if int(match[3]) > 12 else "dmy" if int(match[1]) > 12 or match[2] == "." else None


def _ambiguous(text: str) -> str:
    return f"the date in {text[:40]!r} could have its day or its month first; give --date-order dmy or mdy"


def _offset(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise InvalidInput(f"the time zone {name} means different things in different places; write it as +01:00")
    return offset
