"""How people spell the names of columns and keys. Within a list, the first spelling that is present counts."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from afterword.errors import InvalidInput

_USER = "userid user customerid username customer accountid uid useremail email"
_SESSION = "sessionid conversationid threadid chatid convid dialogueid dialogid session conversation thread chat"
_TIME = " ".join(
    f"{word} {word}utc {word}ms"
    for word in "at timestamp createdat createtime createdtime createdon datetime sentat senttime messagetime "
    "messagetimestamp eventtime insertedat created sent when time ts epoch unixtime date createddate".split()
)
COLUMNS = {
    "user_id": _USER,
    "session_id": f"{_SESSION} ticketid ticket",
    "role": "role speaker sender from author authorrole senderrole sendertype messagetype type",
    "content": "content text messagetext messagecontent message body utterance msg value",
    "at": _TIME,
    "date": "date day",
    "id": "messageid msgid",
}
# In JSON, words such as `chat` and `customer` are as often something else.
KEYS = {
    "user_id": "userid user",
    "session_id": "sessionid conversationid threadid chatid session",
    "at": "at timestamp createdat time",
    "turn_id": "turnid",
    "agent_id": "agentid",
    "spec": "spec",
    "metadata": "metadata",
}
_NOTHING = frozenset(("", *r"NULL null None \N NaN N/A n/a #N/A #REF! #VALUE! #NAME? #DIV/0!".split()))
ROLES = dict.fromkeys("human customer client visitor".split(), "user")
ROLES |= dict.fromkeys("ai bot chatbot agent gpt chatgpt claude model".split(), "assistant")


def recognised(given: Iterable[str], spellings: dict[str, str]) -> dict[str, str]:
    """Each name that is among `given`, with the way it is spelled there."""
    folded = {re.sub(r"\(.*\)|[\W_]", "", key.lower()): key for key in reversed(list(given))}
    found = {name: next((word for word in words.split() if word in folded), None) for name, words in spellings.items()}
    return {name: folded[word] for name, word in found.items() if word}


def plain_keys(value: Any) -> Any:
    """With "Role" and "ROLE" as "role". A key in camelCase is some format's own, and stays."""
    if not isinstance(value, dict) or not (renamed := _renamed(tuple(value))):
        return value
    return dict(zip(renamed, value.values(), strict=True))


def as_row(value: Any) -> Any:
    """A table's row as JSON calls its content `text`."""
    if isinstance(value, dict) and "role" in value and "content" not in value and "parts" not in value:
        for key in ("text", "message"):
            if isinstance(value.get(key), str):
                return {("content" if name == key else name): item for name, item in value.items()}
    return value


def stated(record: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `enqueue` that a record gives."""
    found = {name: record[key] for name, key in _keys(tuple(record)).items() if record[key] is not None}
    return {name: _plain_id(value) if name.endswith("_id") else value for name, value in found.items()}


def own_id(conversation: dict[str, Any]) -> Any:
    found = (conversation.get(key) for key in ("uuid", "id"))
    return next((_plain_id(value) for value in found if value not in (None, "")), None)


def with_time(message: dict[str, Any], read: Callable[[object], object]) -> dict[str, Any]:
    """With its time, however that is named and written, under `at`."""
    if not (key := _keys(tuple(message)).get("at")):
        return message
    return message | {key: None, "at": read(message[key])}


def _plain_id(value: Any) -> Any:
    """7, "7" and 7.0 are one id: a table with an empty cell turns its column of numbers into floats."""
    if isinstance(value, dict):  # "user": {"id": 7, "name": "Ada"}
        value = value.get("id", value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value) if type(value) is int else value


def cell_id(cell: str, name: str) -> str | None:
    """A word for "nothing" is no id: it would make one user of many strangers."""
    if (text := cell.strip()) in _NOTHING:
        return None
    if match := re.fullmatch(r"(\d)[.,](\d{1,14})E\+(\d\d)", text):
        if len(match[2]) != int(match[3]):
            raise InvalidInput(f"{name} is {text}, which a spreadsheet has rounded; export that column as text")
        return match[1] + match[2]
    return match[1] if (match := re.fullmatch(r"(\d+)[.,]0", text)) else text


@lru_cache(256)
def _renamed(keys: tuple[str, ...]) -> tuple[str, ...]:
    plain = tuple(name if (name := key.strip())[:1].islower() else name.lower() for key in keys)
    return () if plain == keys else plain


@lru_cache(256)
def _keys(keys: tuple[str, ...]) -> dict[str, str]:
    return recognised(keys, KEYS)
