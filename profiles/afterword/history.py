"""Choosing the part of a session's messages that an agent gets. A tool result never comes without its call."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from afterword import tokens
from afterword.messages import ChatMessage, Message
from afterword.text import to_json

MESSAGE_OVERHEAD = 4  # tokens that a chat format spends on a message's role and borders
_SHORTEST = 40  # tokens; less than this of a message says nothing
SHORTENED = re.compile(r"\n\[… message (\d{1,9}) is shortened …\]\n")  # by its number it is known when it is sent back


class Said(NamedTuple):
    seq: int
    body: ChatMessage
    tokens: int


def dialogue(stored: Sequence[Said], *, include_tools: bool) -> list[Said]:
    """`stored` as it can be sent to a provider, with each message's full cost in tokens."""
    result = []
    for seq, body, cost in stored:
        if not _is_plain(body):
            message = Message(body)
            if include_tools:
                cost += tokens.count(to_json(message.calls)) if message.calls else 0
            elif message.role == "tool" or (message.calls and not message.text.strip()):
                continue
            elif message.calls:
                body = {key: value for key, value in body.items() if key not in ("tool_calls", "function_call")}
            cost += sum(len(body.get(key, "").encode()) for key in ("name", "tool_call_id"))
        result.append(Said(seq, body, cost + MESSAGE_OVERHEAD))
    return _paired(result) if include_tools else result


def latest(said: Sequence[Said], budget: float, turns: int | None) -> list[Said]:
    """The most whole turns from the end that fit. If not even one does, the last one with its long messages cut."""
    room = budget
    start = whole = len(said)
    taken = 0
    while start and taken != turns and (budget := budget - said[start - 1].tokens) >= 0:
        start -= 1
        if said[start].body["role"] == "user":
            whole, taken = start, taken + 1
    if start and not taken and turns != 0 and (shortened := _last_turn(said, int(room))):
        return shortened
    return _paired(said[whole if taken and start else start :])


def _last_turn(said: Sequence[Said], budget: int) -> list[Said]:
    first = max((index for index, item in enumerate(said) if item.body["role"] == "user"), default=0)
    turn = dict(enumerate(said[first:]))
    for left, (index, item) in enumerate(sorted(turn.items(), key=lambda pair: pair[1].tokens)):
        if item.tokens > (share := budget // (len(turn) - left)):
            text = item.body["content"] or ""
            around = item.tokens - tokens.count(text)
            if share - around < _SHORTEST:
                return []
            text = tokens.clip(text, share - around, f"\n[… message {item.seq} is shortened …]\n")
            turn[index] = Said(item.seq, item.body | {"content": text}, around + tokens.count(text))
        budget -= turn[index].tokens
    return _paired(list(turn.values())) if budget >= 0 else []


def _is_plain(body: ChatMessage) -> bool:
    """Only a speaker's role and a text, as most messages are."""
    return len(body) == 2 and body["role"] in ("user", "assistant")


def _paired(said: Sequence[Said]) -> list[Said]:
    """Drop results whose call is absent, and calls that the conversation left unanswered: providers refuse both."""
    if all(_is_plain(item.body) for item in said):
        return list(said)
    result: list[Said] = []
    caller, waiting = 0, set[str]()
    for item in said:
        if item.body["role"] in ("tool", "function"):
            if (key := item.body.get("tool_call_id", "")) in waiting:
                waiting.remove(key)
                result.append(item)
            continue
        if waiting and "tool_calls" in (body := dict(result[caller].body)):
            if answered := [call for call in body.pop("tool_calls") if call["id"] not in waiting]:
                body["tool_calls"] = answered
            result[caller : caller + 1] = [result[caller]._replace(body=body)] if answered or body["content"] else []
        caller, waiting = len(result), {call.get("id", "") for call in Message(item.body).calls}
        result.append(item)
    return result
