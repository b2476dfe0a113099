"""How people spell the names of columns and keys. Within a list, the first spelling that is present counts."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from afterword.errors import InvalidInput
from afterword.formats.data import json_in

_USER = "userid useruuid user customerid username customer accountid uid useremail email"
_SESSION_IDS = "sessionid conversationid threadid chatid sessionuuid conversationuuid threaduuid chatuuid"
_SESSION = f"{_SESSION_IDS} convid dialogueid dialogid session conversation thread chat"
_TIME = " ".join(
    f"{word} {word}utc {word}ms"
    for word in "at timestamp createdat createtime createdtime createdon datetime sentat senttime messagetime "
    "messagetimestamp eventtime insertedat created sent when time ts epoch unixtime date createddate".split()
)
COLUMNS = {
    "user_id": _USER,
    "session_id": f"{_SESSION} ticketid ticket",
    "role": "role speaker sender from author authorrole senderrole sendertype messagetype type",
    "content": "content text messagetext messagecontent message body utterance msg value parts",
    "at": _TIME,
    "date": "date day",
    "id": "messageid msgid",
}
# In JSON, words such as `chat` and `customer` are as often something else.
KEYS = {
    "user_id": "userid useruuid user",
    "session_id": f"{_SESSION_IDS} session",
    "at": "at timestamp createdat sentat datetime time date",
    "turn_id": "turnid",
    "agent_id": "agentid",
    "spec": "spec",
    "metadata": "metadata",
}
_NOTHING = frozenset(("", *r"NULL null None \N NaN N/A n/a #N/A #REF! #VALUE! #NAME? #DIV/0!".split()))
ROLES = dict.fromkeys("human customer client visitor".split(), "user")
ROLES |= dict.fromkeys("ai bot chatbot agent gpt chatgpt claude model".split(), "assistant")
_ANSWERING = {"assistant", "system", "developer", "tool", "function"}
_UI_PART = re.compile(r"step-start|dynamic-tool|tool-(?!call$|result$).+")  # Vercel's, which belong under `parts`
_PART = re.compile(rf"{_UI_PART.pattern}|reasoning|thinking|image_url|tool[-_](use|call|result)")


def recognised(given: Iterable[str], spellings: dict[str, str]) -> dict[str, str]:
    """Each name that is among `given`, with the way it is spelled there."""
    folded = {re.sub(r"\(.*\)|[\W_]", "", key.lower()): key for key in reversed(list(given))}
    found = {name: next((word for word in words.split() if word in folded), None) for name, words in spellings.items()}
    return {name: folded[word] for name, word in found.items() if word}


def as_row(value: Any) -> Any:
    """A table's row, also as JSON, has its own case for the keys and its own names for the content and the roles."""
    if isinstance(value, dict) and (renamed := _renamed(tuple(value))):
        value = dict(zip(renamed, value.values(), strict=True))
    if not isinstance(value, dict) or not isinstance(role := value.get("role"), str):
        return value
    if known := ROLES.get(role.strip().lower()):
        value = value | {"role": known}
    if isinstance(date := value.get("date"), str) and isinstance(time := value.get("time"), str):
        value = value | {"date": None, "time": dated(date.strip(), time.strip())}
    if "content" not in value and "parts" not in value:
        for key in ("text", "message"):
            if isinstance(value.get(key), str):
                return {("content" if name == key else name): item for name, item in value.items()}
    return value


def dated(date: str, time: str) -> str:
    """The date and the time of day may have a column each."""
    return f"{date} {time}" if date and len(time.partition(":")[0]) <= 2 else time


def is_answer(message: Any) -> bool:
    """Whether it is plainly not the user's."""
    if not isinstance(message, dict):
        return False
    role = str(message.get("role") or message.get("from") or message.get("sender") or message.get("type"))
    role = role.strip().lower()
    return ROLES.get(role, role) in _ANSWERING


def with_parts(message: dict[str, Any]) -> dict[str, Any]:
    """Databases keep a list of parts as JSON text. Other JSON is something that was said."""
    for key in ("parts", "content"):
        if not isinstance(text := message.get(key), str) or not text.lstrip().startswith("["):
            continue
        is_listed = isinstance(found := json_in(text), list) and all(isinstance(part, dict) for part in found)
        if is_listed and (key == "parts" or _are_parts(found)):
            is_ui = any(_UI_PART.fullmatch(str(part.get("type"))) for part in found)
            return message | {key: None} | {"parts" if is_ui else key: found}
    return message


def _are_parts(found: list[dict[str, Any]]) -> bool:
    return all(isinstance(part.get("type"), str) for part in found) and any(
        isinstance(part.get("text"), str) if part["type"].endswith("text") else _PART.fullmatch(part["type"])
        for part in found
    )


def stated(record: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `enqueue` that a record gives."""
    found = {name: record[key] for name, key in _keys(tuple(record)).items() if record[key] is not None}
    return {name: _plain_id(value) if name.endswith("_id") else value for name, value in found.items()}


def is_export(record: dict[str, Any]) -> bool:
    """Whether it is a conversation as ChatGPT or Claude exports it."""
    return "mapping" in record or "chat_messages" in record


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


@lru_cache(1024)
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
    """With "Role" and "ROLE" as "role". A key in camelCase is some format's own, and stays."""
    plain = tuple(name if (name := key.strip())[:1].islower() else name.lower() for key in keys)
    return () if plain == keys else plain


@lru_cache(256)
def _keys(keys: tuple[str, ...]) -> dict[str, str]:
    return recognised(keys, KEYS)
