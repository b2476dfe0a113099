"""Cutting a batch from a session's backlog, and writing it as a transcript."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from afterword import tokens
from afterword.knowledge.review import Known
from afterword.messages import Message, local_time
from afterword.profile.evidence import Line
from afterword.profile.words import questions
from afterword.store.batches import Progress
from afterword.store.schedule import LINE_OVERHEAD, WEIGHT_LIMITS

SMALLEST_PART = 200  # tokens; a message is not cut into smaller parts than this
_BREAK = re.compile(r"\n|[.!?]\s|[。！？]")


@dataclass(frozen=True)
class Batch:
    """`finished` are the work rows that `lines` cover to their end."""

    lines: list[Line]
    finished: Sequence[Any]
    progress: Progress | None
    asked: str
    weight: int
    facts: Sequence[Known] = ()  # those that its prompt shows

    @property
    def can_split(self) -> bool:
        return len(self.lines) > 1 or (self.lines[0].role == "user" and self.weight > SMALLEST_PART * 1.5)

    @property
    def open_question(self) -> str:
        last = next((line for line in reversed(self.lines) if line.role in ("user", "assistant")), None)
        return questions(self.asked) if last is None else questions(last.text) if last.role == "assistant" else ""

    @property
    def said(self) -> list[str]:
        return [line.text for line in self.lines if line.role == "user"]

    def transcript(self) -> str:
        """Only a message's first line starts at the margin, so its text cannot pose as another speaker."""
        shown: list[str] = []
        day = ""
        system = next((line for line in reversed(self.lines) if line.role == "system"), None)
        for line in self.lines:
            if line.role == "system" and line is not system:
                continue
            if day != (day := f"[{local_time(line.at, line.utc_offset):%Y-%m-%d, %A}]"):
                shown += [day, f"assistant: {self.asked}"] if self.asked and not shown else [day]
            text = tokens.clip(line.text, WEIGHT_LIMITS[line.role]) if line.role in WEIGHT_LIMITS else line.text
            shown.append(f"{line.role}: " + "\n  ".join(filter(str.strip, text.splitlines())))
        return "\n".join(shown)


def cut(rows: Sequence[Any], asked: str, budget: int) -> Batch:
    """The rows that fit `budget`, and at least one. A user's message that is too long alone is read in parts."""
    first = rows[0]
    if first.role == "user" and first.weight > (size := max(budget, SMALLEST_PART)):
        rest = Message(first.body).text[first.done_chars :]
        if len(part := _part(rest, size)) < len(rest):
            weight = min(tokens.count(part), first.weight - LINE_OVERHEAD)
            progress = Progress(first.seq, first.done_chars + len(part), first.weight, weight)
            return Batch([_line(first, part)], [], progress, asked, weight)

    taken: list[Any] = []
    weight = 0
    for row in rows:
        if taken and (weight + row.weight > budget or row.summary_only != first.summary_only):
            break
        taken.append(row)
        weight += row.weight
    return Batch([_line(row, _text(row)) for row in taken], taken, None, asked, weight)


def _part(text: str, size: int) -> str:
    part = tokens.head(text, size)
    if len(part) == len(text):
        return part
    ends = [match.end() for match in _BREAK.finditer(part, len(part) // 2)]
    return part[: ends[-1] if ends else part.rfind(" ", len(part) // 2) + 1 or len(part)]


def _text(row: Any) -> str:
    message = Message(row.body)
    names = [(call.get("function") or call["custom"])["name"][:40] for call in message.calls[:5]]
    return message.text[row.done_chars :] + (f" [calls {', '.join(names)}]" if names else "")


def _line(row: Any, text: str) -> Line:
    return Line(row.role, text, row.id, row.message_id, row.at, row.utc_offset)
