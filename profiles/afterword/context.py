"""What `load` returns, and how it is fitted into one token budget.

The text depends on stored memory alone, never on the clock, so it is the same bytes until memory changes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from afterword import history, tokens
from afterword.history import Said
from afterword.knowledge.item import Item
from afterword.knowledge.lines import item_lines
from afterword.messages import ChatMessage
from afterword.profile.lines import profile_lines
from afterword.text import BLOCK_CLOSE, BLOCK_OPEN, one_line
from afterword.wording import Wording

P = TypeVar("P")
M = TypeVar("M")

# What each section is sure of when all of them are long. Unused room goes to the others in this order.
_SHARES = {
    "profile": 0.25,
    "summary": 0.17,
    "pending": 0.18,
    "notes": 0.1,
    "memories": 0.15,
    "shared": 0.1,
    "recent": 0.05,
}
_SMALLEST_CLIP = 20


@dataclass(frozen=True)
class SessionSummary:
    session_id: str
    text: str
    at: datetime


@dataclass(frozen=True)
class Context(Generic[P]):
    profile: P
    summary: str | None = None
    messages: list[ChatMessage] = field(default_factory=list)
    pending: int = 0
    text: str = ""
    missing: list[str] = field(default_factory=list)
    recent: list[SessionSummary] = field(default_factory=list)
    notes: list[Item] = field(default_factory=list)
    memories: list[Item] = field(default_factory=list)
    shared: list[Item] = field(default_factory=list)
    degraded: bool = False

    def inject(self, messages: Iterable[M]) -> list[M | Any]:
        """A copy of `messages` with `text` as one system message after the leading ones, replacing an older one."""
        result: list[M | Any] = [message for message in messages if not _is_block(message)]
        place = next(
            (index for index, message in enumerate(result) if _get(message, "role") not in ("system", "developer")),
            len(result),
        )
        if self.text:
            result.insert(place, {"role": "system", "content": self.text})
        return result


class Undigested(NamedTuple):
    """A user's message. `seq` is set when it belongs to the session that is being loaded."""

    text: str
    at: datetime
    seq: int | None


@dataclass(frozen=True)
class Material:
    """Items come with the most useful first, and the other lists in the order of time."""

    profile: dict[str, Any] = field(default_factory=dict)
    summary: str | None = None
    recent: list[SessionSummary] = field(default_factory=list)
    undigested: list[Undigested] = field(default_factory=list)
    said: list[Said] = field(default_factory=list)
    notes: list[Item] = field(default_factory=list)
    memories: list[Item] = field(default_factory=list)
    shared: list[Item] = field(default_factory=list)


def assemble(
    material: Material, wording: Wording, max_tokens: int | None, last_turns: int | None
) -> tuple[str, list[ChatMessage]]:
    """The text and the messages. Each is sure of half the budget, and takes what the other leaves."""
    budget = math.inf if max_tokens is None else max_tokens
    said = history.latest(material.said, budget, last_turns)
    if max_tokens is None:
        return wording.render(_sections(material, said)), [item.body for item in said]
    if _cost(said) <= max_tokens // 2:
        return _fitted(material, said, wording, max_tokens - _cost(said)), [item.body for item in said]

    said = history.latest(material.said, max_tokens // 2, last_turns)
    text = _fitted(material, said, wording, max_tokens - _cost(said))
    more = history.latest(material.said, max_tokens - tokens.count(text), last_turns)
    if _cost(more) <= _cost(said):
        return text, [item.body for item in said]
    if {item.seq for item in material.undigested} & {item.seq for item in more[: len(more) - len(said)]}:
        text = _fitted(material, more, wording, max_tokens - _cost(more))  # what is in the history leaves the text
    return text, [item.body for item in more]


def _fitted(material: Material, said: Sequence[Said], wording: Wording, budget: int) -> str:
    full = {name: lines for name, lines in _sections(material, said).items() if name in wording.sections}
    if tokens.fits(text := wording.render(full), budget):
        return text
    names = [name for name in _SHARES if full.get(name)]
    # Headings cost tokens too, so a small budget is spent on fewer sections.
    while (room := budget - tokens.count(wording.render({name: ["-"] for name in names}))) < 30 * (len(names) - 1):
        if len(names) < 2:
            return ""
        names.pop()
    needs = {name: sum(tokens.count(line) + 1 for line in full[name]) for name in names}
    while room > 0:
        whole = sum(_SHARES[name] for name in names)
        grants = {name: min(needs[name], int(room * _SHARES[name] / whole)) for name in names}
        for name in names:
            grants[name] = min(needs[name], grants[name] + room - sum(grants.values()))
        cut = {
            name: _cut(name, full[name], material.profile, grants[name]) for name in names if grants[name] < needs[name]
        }
        text = wording.render({name: full[name] for name in names} | cut)
        if (over := tokens.count(text) - budget) <= 0:
            return text
        room -= over
    return ""


def _sections(material: Material, said: Sequence[Said]) -> dict[str, list[str]]:
    shown = {item.seq for item in said}
    notes, memories, shared = item_lines([material.notes, material.memories, material.shared], material.profile)
    lines = {
        "summary": (material.summary or "").splitlines(),
        "pending": [f"{item.at.date()}: {item.text}" for item in material.undigested if item.seq not in shown],
        "recent": [f"{item.at.date()}: {item.text}" for item in material.recent],
        "notes": notes[::-1],
        "memories": memories,
        "shared": shared,
    }
    sections = {name: [_inert(text.removeprefix("- ")) for text in texts] for name, texts in lines.items()}
    return sections | {"profile": profile_lines(material.profile, None, style=_inert)}


def _cut(name: str, lines: list[str], profile: dict[str, Any], budget: int) -> list[str]:
    if name == "profile":
        return profile_lines(profile, budget, style=_inert)
    if name in ("summary", "memories", "shared"):  # their first lines matter most
        return _last_that_fit(lines[::-1], budget)[::-1]
    return _last_that_fit(lines, budget)


def _inert(text: str) -> str:
    """On one line behind a dash, with no way to write a tag, stored text cannot pose as the block's own."""
    return "- " + one_line(text).replace("<", "&lt;")


def _last_that_fit(lines: list[str], budget: int) -> list[str]:
    kept = []
    for left, line in reversed(list(enumerate(lines))):
        room = max(budget // 2, _SMALLEST_CLIP * 3) if left else budget  # one long line leaves room for others
        if not tokens.fits(line, room := min(room, budget) - 1):
            if room < _SMALLEST_CLIP:
                break
            line = tokens.clip(line, room)
        kept.append(line)
        budget -= tokens.count(line) + 1
    return kept[::-1]


def _cost(said: Sequence[Said]) -> int:
    return sum(item.tokens for item in said)


def _get(message: Any, key: str) -> Any:
    return message.get(key) if isinstance(message, Mapping) else getattr(message, key, None)


def _is_block(message: Any) -> bool:
    content = _get(message, "content")
    is_system_text = _get(message, "role") == "system" and isinstance(content, str)
    return is_system_text and content.startswith(BLOCK_OPEN) and content.endswith(BLOCK_CLOSE)
