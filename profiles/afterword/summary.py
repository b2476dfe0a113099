"""A rolling summary: a narrative that the model rewrites, and notes that code carries from batch to batch.

Rewriting forgets a little each time. So decisions and open tasks are notes, which stay word for word until the
conversation settles them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from afterword import tokens
from afterword.profile.fold import identity
from afterword.profile.words import Text, sentences, telling, words
from afterword.text import one_line

_NOTE_WORDS = 30
_TOKENS_A_WORD = 2.5  # the budget in tokens, which bounds scripts that do not separate their words


@dataclass(frozen=True)
class Summary:
    narrative: str = ""
    notes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str | None) -> "Summary":
        narrative, *notes = (text or "").split("\n- ")
        return cls(narrative, tuple(notes))

    @property
    def text(self) -> str:
        return "\n- ".join([self.narrative, *self.notes])

    def is_crowded(self, budget: int) -> bool:
        return _size(" ".join(self.notes)) > (budget - narrative_words(budget)) * 0.8


def narrative_words(budget: int) -> int:
    return budget // 3


def roll(
    old: Summary, narrative: str, notes: Sequence[str], settled: Sequence[int], said: str | None, budget: int
) -> Summary:
    """`settled` numbers old notes from 1. `said` is the batch's text, or None if the summary is in another language."""
    narrative = _cut(one_line(narrative), narrative_words(budget)) or old.narrative
    batch = Text(said or "")
    source = Text(f"{said}\n{old.text}")
    fresh = [_cut(one_line(note).removeprefix("- "), _NOTE_WORDS) for note in notes]
    fresh = [note for note in fresh if note and (said is None or _share(note, source) > 0)]

    # Several notes go at once only as far as the batch speaks of them, or new notes take them over.
    trusted = said is None or len(set(settled)) == 1
    successors = Text(" ".join(fresh))
    gone = {
        note
        for number, note in enumerate(old.notes, 1)
        if number in settled and (trusted or max(_share(note, batch), _share(note, successors)) >= 0.25)
    }
    again = set(map(identity, fresh))
    kept = [note for note in old.notes if note not in gone or identity(note) in again]
    kept = list({identity(note): note for note in [*kept, *fresh]}.values())
    # When the model has not made room, the middle goes: the start of a conversation sets its terms.
    while kept and _size(" - ".join([narrative, *kept])) > budget:
        del kept[len(kept) // 2]
    return Summary(narrative, tuple(kept))


def _share(note: str, text: Text) -> float:
    """How many of the note's longer words are in `text`, going by how they begin."""
    found, there = telling(words(note)), {word[:5] for word in text.words}
    found = [word for word in found if len(word) > 3 and word not in ("user", "assistant")] or found
    return sum(word[:5] in there or text.has(word) for word in found) / len(found) if found else 0


def _size(text: str) -> float:
    return max(len(text.split()), tokens.count(text) / _TOKENS_A_WORD)


def _cut(text: str, budget: int) -> str:
    """At the end of a sentence where there is one. A model that loops says a sentence only once here."""
    unique = list(dict.fromkeys(parts := sentences(text)))
    if len(unique) == len(parts) and _size(text) <= budget:
        return text
    kept = ""
    for sentence in unique:
        if _size(longer := f"{kept} {sentence}".lstrip()) > budget:
            break
        kept = longer
    return kept or re.sub(r"\W*$", "…", tokens.head(" ".join(text.split()[:budget]), int(budget * 2)), count=1)
