"""Which turn a model call belongs to.

An application sends its history with every call, but only the last turn is news: what precedes it may be examples, or
trimmed or rewritten. A turn's id is made from its question and what led up to it, so a retry, a regenerated answer or
the next step of a tool loop finds that id at the end of the stored session, from any process.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from uuid import uuid4

from afterword.formats import read_messages
from afterword.messages import Message
from afterword.store.tables import AnyRow


@dataclass(frozen=True, slots=True)
class Turn:
    """`anchor` is the provider's name for the history, where it keeps that itself."""

    earlier: list[Message]
    messages: list[Message]
    anchor: str = ""

    @classmethod
    def last_of(cls, history: Iterable[object], anchor: str = "") -> "Turn":
        """It starts with the last run of the user's messages. Without any, all of it continues an earlier turn."""
        found = said(history)
        start = max((index for index, message in enumerate(found) if message.role == "user"), default=0)
        while start and found[start - 1].role == "user":
            start -= 1
        return cls(found[:start], found[start:], anchor)

    @property
    def question(self) -> str:
        return next((message.text for message in reversed(self.messages) if message.role == "user"), "")

    @property
    def has_results(self) -> bool:
        return any(message.role == "tool" for message in self.messages)

    @property
    def turns_shown(self) -> int:
        """How many of the stored turns the model sees without being told."""
        return sum(message.role == "user" for message in self.earlier) + self.has_results

    def id_after(self, stored: Sequence[AnyRow], secret: str, *, resumes: bool) -> str:
        """`stored` is the end of the session, newest first. `resumes` says that the turn's start may be among it."""
        if not self.messages:
            return uuid4().hex
        ids = [row.turn_id or "" for row in stored]
        asked = f"ask:{_digest([self.messages[0].identity], secret)}:"
        exact = f"{asked}{_digest([self.anchor, *(message.identity for message in self.earlier)], secret)}:"
        if resumes and self.question:  # the history may have been trimmed since, or another call have come between
            found = [key for key in ids[:1] if key.startswith(asked)] + [key for key in ids if key.startswith(exact)]
        else:
            found = [key for key in ids[:1] if key.startswith(exact)]
        return found[0] if found else exact + uuid4().hex[:12]


def said(history: Iterable[object]) -> list[Message]:
    """The dialogue. The blank message keeps items of a new type from being refused where they stand alone."""
    found = read_messages([*history, {"role": "assistant", "content": ""}]).messages
    return [message for message in found if message.role != "system"]


def _digest(texts: Iterable[str], secret: str) -> str:
    """Keyed as fingerprints are: a turn's id outlives its forgotten text."""
    return blake2b("\0".join(texts).encode(errors="replace"), key=secret.encode(), digest_size=8).hexdigest()
