"""Which reader an item goes to. What fits none is refused, so that no format is ever read as an empty chat."""

from collections.abc import Callable, Iterable

from afterword.errors import InvalidInput
from afterword.formats import chat, chatgpt, claude, gemini, langchain, parts, pydantic_ai, responses, sharegpt, vercel
from afterword.formats.data import MAX_MESSAGES, ROLES, Data, as_data, each, time_of, too_many
from afterword.formats.reading import Reading, spoken
from afterword.messages import Message

Reader = Callable[[Data, str, Reading], None]

_PLAIN = {"role", "content", "id", "at", "user_id", "session_id"}  # the last two come with the rows of a log
LISTS = ("messages", "conversations", "conversation")
_KNOWN = (
    "Afterword reads OpenAI, Anthropic, Gemini, LangChain, PydanticAI, Vercel AI SDK and ShareGPT messages and "
    'ChatGPT and Claude exports; turn anything else into {"role": "user", "content": "..."}'
)
_FOREIGN = {
    "an Alpaca record": {"instruction", "output"},
    "a prompt and completion pair": {"prompt", "completion"},
    "a Slack message": {"ts", "text"},
    "a Claude Code log entry": {"sessionId", "message"},
}


def is_message(obj: object) -> bool:
    """Whether this has the shape of one message, item or model response. Its contents are not checked."""
    data = as_data(obj)
    return _is_pair(obj) if data is None else _conversation_reader(data) is None and _message_reader(data) is not None


def is_conversation(obj: object) -> bool:
    """Whether this has the shape of an object that holds a whole conversation. A bare list does not count."""
    data = as_data(obj)
    return data is not None and _conversation_reader(data) is not None


def read_messages(given: object) -> Reading:
    reading = Reading()
    if (data := as_data(given)) is not None and (reader := _conversation_reader(data)):
        reader(data, "messages", reading)
    else:
        _read_list([given] if data is not None or _is_pair(given) else given, reading)
    if reading.stranger and not reading.is_known:
        raise InvalidInput(f"{reading.stranger}, which is of no known format. {_KNOWN}")
    return reading


def _read_list(given: object, reading: Reading) -> None:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InvalidInput(
            f"messages must be a chat message or a list of them, not {type(given).__name__}: "
            '[{"role": "user", "content": "..."}]'
        )
    has_conversation = False
    for index, raw in enumerate(given):
        if index == MAX_MESSAGES:
            raise too_many("messages")
        place = f"messages[{index}]"
        if _read_plain(raw, place, reading):
            continue
        if (data := as_data(raw)) is None or not (reader := _conversation_reader(data)):
            _read_item(raw, place, reading)
        elif has_conversation:
            raise InvalidInput(f"{place} is a second conversation; give each its own call and session_id")
        else:
            has_conversation = True
            reader(data, place, reading)


def _read_plain(raw: object, place: str, reading: Reading) -> bool:
    """The short way for a user's or an assistant's bare text, which is most of any import."""
    if type(raw) is not dict or not raw.keys() <= _PLAIN or (role := raw.get("role")) not in ("user", "assistant"):
        return False
    if type(role) is not str or type(text := raw.get("content")) is not str:
        return False
    if (text := spoken(role, text)).strip():
        own = (chat.id_of(raw, place), time_of(raw, place)) if len(raw) > 2 else ()
        reading.add(Message({"role": role, "content": text}, *own), place)
    reading.is_known = True
    return True


def _read_item(raw: object, place: str, reading: Reading) -> None:
    if isinstance(raw, list | tuple) and len(raw) == 2 and isinstance(raw[0], str):
        raw = {"role": raw[0], "content": raw[1]}
    if (data := as_data(raw)) is None:
        raise InvalidInput(f"{place} must be a message with a role and content, not {type(raw).__name__}")
    if _conversation_reader(data):
        raise InvalidInput(f"{place} is a conversation within another; give each its own call and session_id")
    if data.get("role") == "data":  # Vercel's, for the application and not the model
        reading.skipped += 1
        reading.stranger = reading.stranger or f"{place} has the role 'data'"
        return None
    if reader := _message_reader(data):
        return reader(data, place, reading)
    name = _foreign(data) or ("an object" if isinstance(raw, dict) else f"a {type(raw).__name__}")
    keys = ", ".join(repr(str(key)[:30]) for key in list(data)[:8])
    raise InvalidInput(f"{place} has no role and is of no known format: {name} with the keys [{keys}]. {_KNOWN}")


def _read_record(data: Data, place: str, reading: Reading) -> None:
    """A list under a key. Anthropic's requests and ShareGPT keep the system prompt beside it."""
    if isinstance(data.get("system"), str | list) and data["system"]:
        reading.say("system", parts.pieces(data["system"], f"{place}.system"), place)
        reading.is_known = False
    key = next(key for key in LISTS if isinstance(data.get(key), list | tuple))
    for raw, where in each(data[key], key if place == "messages" else f"{place}.{key}"):
        if not _read_plain(raw, where, reading):
            _read_item(raw, where, reading)


def _conversation_reader(data: Data) -> Reader | None:
    if data.get("role") is not None:
        return None
    if "mapping" in data:
        return chatgpt.read
    if "chat_messages" in data:
        return claude.read
    if any(isinstance(data.get(key), list | tuple) for key in LISTS):
        return _read_record
    return gemini.read_request if isinstance(data.get("contents"), list | tuple) else None


def _message_reader(data: Data) -> Reader | None:
    has_role, kind = data.get("role") is not None, data.get("type")
    if "parts" in data and (data["parts"] or not data.get("content")):
        if data.get("kind") in ("request", "response"):
            return pydantic_ai.read
        found = data["parts"] if isinstance(data["parts"], list | tuple) else ()
        if any("type" in (as_data(part) or ()) for part in found):
            return vercel.read if has_role else None
        return gemini.read
    if (kind is not None or "lc" in data) and (not has_role or "additional_kwargs" in data) and langchain.kind_of(data):
        return langchain.read
    if has_role:
        if kind == "additional_tools":
            return responses.read
        return vercel.read if "toolInvocations" in data or "experimental_attachments" in data else chat.read
    if "from" in data and "value" in data:
        return sharegpt.read
    if "choices" in data:
        return chat.read_completion
    if "candidates" in data:
        return gemini.read_response
    if data.get("object") == "response":
        return responses.read_response
    if "sender" in data and ("text" in data or "content" in data):
        return claude.read_message
    is_item = isinstance(kind, str) and kind != "message" and kind.lower() not in ROLES  # speech is never skipped
    return responses.read if is_item and not _foreign(data) else None


def _foreign(data: Data) -> str | None:
    return next((name for name, keys in _FOREIGN.items() if keys <= data.keys()), None)


def _is_pair(obj: object) -> bool:
    """LangChain's `(role, text)`, which JSON turns into a list."""
    return isinstance(obj, list | tuple) and len(obj) == 2 and isinstance(obj[0], str) and obj[0].lower() in ROLES
