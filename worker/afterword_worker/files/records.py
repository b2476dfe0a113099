"""From a file's values to submissions: whose conversation each is, in which session, and under which turn id."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any, TypeVar

from afterword.errors import ConfigError, InvalidInput
from afterword.formats import LISTS, is_conversation, is_message, read_messages
from afterword.formats.data import MAX_MESSAGES
from afterword.submission import Submission, read_submission
from afterword_worker.files import identities, names
from afterword_worker.files.items import MAX_RECORD_CHARS, Item, Report
from afterword_worker.files.scratch import Scratch
from afterword_worker.files.sources import Source, reported
from afterword_worker.files.tables import read_table
from afterword_worker.files.times import Times
from afterword_worker.files.values import read_values

R = TypeVar("R")

_SHAPES = "chat messages, conversations, or records with user_id, session_id and messages"
_NO_USER = "no user_id; say whose conversation this is with --user"
_IDS = ("user_id", "session_id")


def read_records(
    sources: Iterable[Source],
    defaults: dict[str, Any],
    report: Report,
    *,
    date_order: str | None = None,
    check_spec: Callable[[str], object] = str,
) -> Iterator[Submission]:
    """`defaults` are the arguments of `read_submission` for what a record does not say."""
    for source in sources:
        with reported(source.name, report), closing(Scratch()) as scratch:
            yield from _File(source, defaults, report, Times(date_order), scratch, check_spec).records()


class _File:
    def __init__(
        self,
        source: Source,
        defaults: dict[str, Any],
        report: Report,
        times: Times,
        scratch: Scratch,
        check_spec: Callable[[str], object],
    ) -> None:
        self.source, self.defaults, self.times, self.scratch = source, defaults, times, scratch
        self.report, self.check_spec = report, check_spec
        self.identities = identities.Identities(source.stem, scratch.occurrence)
        self.has_faults, self.lists = False, 0

    def records(self) -> Iterator[Submission]:
        """Conversations pass straight through. Loose messages wait for the end, since any may yet be joined."""
        read, found = read_values if self.source.is_json else read_table, False
        for item in read(self.source.text, self.source.name, self.fault):
            if (value := names.as_row(item.value)) is not item.value:
                item = item._replace(value=value)
            if is_message(value):
                self.gather(item)
            elif isinstance(value, dict) and names.is_export(value) and not self.user(value):
                raise InvalidInput("an export does not name its user; say whose it is with --user")
            elif rows := self.rows(item):
                for row in rows:
                    self.gather(row)
            elif (given := self.checked(item.place, self.record, value)) and given.messages:
                found = True
                yield given
        if doubt := self.times.settle():
            return self.report(doubt[0], f"{doubt[1]}. None of the file's rows was stored")
        for count, size, items in self.scratch.groups():
            if count > MAX_MESSAGES or size > MAX_RECORD_CHARS * 2:
                limits = f"{MAX_MESSAGES:,} messages or {MAX_RECORD_CHARS * 2:,} characters"
                self.report(next(items).place, f"its session has more than {limits}; split it by a session column")
            elif (given := self.joined(list(items))) and given.messages:
                found = True
                yield given
        if not (found or self.has_faults or self.source.may_be_empty):
            raise InvalidInput(f"holds no messages; expected {_SHAPES}")
        return None

    def user(self, value: dict[str, Any]) -> object:
        return names.stated(value).get("user_id", self.defaults["user_id"])

    def rows(self, item: Item) -> list[Item]:
        """The messages of a list or a record, if they say more than it does about whose they are."""
        found, around, stated = item.value, {}, {}
        if isinstance(found, dict):
            around, stated = _about(found), names.stated(found)
            found = next((found[key] for key in LISTS if isinstance(found.get(key), list)), [])
        if not isinstance(found, list):
            return []
        values = [names.as_row(value) for value in found]
        said = [names.stated(value) for value in values if isinstance(value, dict) and not names.is_answer(value)]
        named = {key: {str(own[key]) for own in said if key in own} for key in _IDS}
        if not any(len(ids) > (key in stated) for key, ids in named.items()) or not all(map(is_message, values)):
            return []
        self.lists += 1
        return [
            Item(f"{item.place}, message {number}", value, item.size // len(values), -self.lists, around)
            for number, value in enumerate(values, 1)
        ]

    def gather(self, item: Item) -> None:
        """An answer may name nobody, or its own sender. Then it goes to the only user who speaks in its session."""
        said = _said(item)
        self.times.note(said.get("at"), item.place)
        user, session = (said.get(key, self.defaults[key]) for key in _IDS)
        self.scratch.add(item, user, (session, item.array if session is None else 0), asks=_asks(item, said))

    def joined(self, items: list[Item]) -> Submission | None:
        """One session's loose messages, without the bad ones."""
        first = next((item for item in items if not names.is_answer(item.value)), items[0])
        whose = (first.around or {}) | {key: value for key, value in _said(first).items() if key in _IDS}
        if "at" in whose:
            whose["at"] = self.checked(first.place, self.times.read, whose["at"])
        rows = [(item.place, row) for item in items if (row := self.checked(item.place, self.message, item.value))]
        if whose or not self.source.is_json:  # a table is in whatever order its query gave
            rows = _by_time(rows)
        try:
            return self.submission([row for _, row in rows], whose)
        except (InvalidInput, ConfigError):
            good = [row for place, row in rows if self.checked(place, _alone, row)]
            return self.checked(items[0].place, self.submission, good, whose)

    def record(self, value: Any) -> Submission:
        if isinstance(value, list):
            return self.submission(list(map(self.message, value)), {})
        if not is_conversation(value):
            if isinstance(value, dict):
                _alone(value)  # which names the format, if it is a known stranger
            raise InvalidInput(f"expected {_SHAPES}")
        said = _about(value)
        said["at"] = self.times.read(said.get("at"))
        lists = {key: list(map(self.message, value[key])) for key in LISTS if isinstance(value.get(key), list)}
        return self.submission(value | lists, said, identities.serial(value))

    def message(self, value: Any) -> Any:
        if not isinstance(value := names.as_row(value), dict):
            return value
        return names.with_time(names.with_parts(value), self.times.read)

    def submission(self, messages: object, said: dict[str, Any], serial: str | None = None) -> Submission:
        arguments = self.defaults | said
        if arguments["user_id"] is None:
            raise InvalidInput(_NO_USER)
        is_named = arguments["session_id"] is not None and not serial
        given = read_submission(messages, **arguments | ({} if is_named else {"session_id": "-"}))
        for name in given.specs:
            self.check_spec(name)
        return self.identities.placed(given, given.session_id if is_named else self.identities.session(given, serial))

    def checked(self, place: str, function: Callable[..., R], *arguments: Any) -> R | None:
        try:
            return function(*arguments)
        except (InvalidInput, ConfigError) as error:
            self.fault(place, str(error))
            return None

    def fault(self, place: str, cause: str) -> None:
        self.report(place, cause)
        self.has_faults = True


def _about(record: dict[str, Any]) -> dict[str, Any]:
    own = names.own_id(record)
    return ({"session_id": own} if own else {}) | names.stated(record)


def _said(item: Item) -> dict[str, Any]:
    return (item.around or {}) | (names.stated(item.value) if isinstance(item.value, dict) else {})


def _asks(item: Item, said: dict[str, Any]) -> bool:
    """Outside any conversation, an answer that names a user is taken at its word."""
    return not names.is_answer(item.value) or ("user_id" in said and "session_id" not in said and item.array >= 0)


def _alone(message: Any) -> bool:
    try:
        return bool(read_messages([message]))
    except InvalidInput as error:
        raise InvalidInput(re.sub(r"^messages\[0\]", "the message", str(error))) from None


def _by_time(rows: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    times: list[Any] = [row.get("at") if isinstance(row, dict) else None for _, row in rows]
    if not rows or not all(times):
        return rows
    is_newest_first = times[0] > times[-1] and all(a >= b for a, b in pairwise(times))
    return sorted(rows[::-1] if is_newest_first else rows, key=lambda row: row[1]["at"])
