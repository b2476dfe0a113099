"""Supported values of one reply that cannot all stand: several for one field, or the same words for two fields."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from afterword.profile.fold import Change, Path
from afterword.profile.slots import Slot
from afterword.profile.words import Text, alike, telling, words

_CHOICES = re.compile(r"""[,;:/|("“]|\s'|\b(or|like|such as|e\.?g)\b""", re.I)


def without_echoes(values: list[Any], slots: Iterable[Slot]) -> list[Any]:
    """Of several values for one field, those that do not just repeat a field's name or description."""
    if len(values) < 2:
        return values
    wording = Text(" ".join(f"{s.name} {'' if _CHOICES.search(s.description) else s.description}" for s in slots))
    return [value for value in values if not (said := words(str(value))) or not all(map(wording.has, said))]


def outdone(changes: Sequence[Change], said: Sequence[Text]) -> Iterator[tuple[Change, str]]:
    """`changes` set a value each, in the reply's order, and the user wrote `said`. Yields the losers, with reasons."""
    by_field = defaultdict[Path, list[Change]](list)
    texts = [change for change in changes if isinstance(change.value, str)]
    for change in changes:
        if isinstance(change.value, str) and (owner := _owner(change, texts, said)):
            yield change, f"the user said it of {'.'.join(owner)}"
        elif any(_is_part(change, other) for other in by_field[change.path]):
            yield change, "it is a part of another value"
        else:
            by_field[change.path].append(change)
    for *earlier, current in filter(None, by_field.values()):
        # "I used to be a teacher" may come last in the chat. Those said before the current one stay, as history.
        yield from ((change, "another value is current") for change in earlier if change.message > current.message)


def _is_part(change: Change, other: Change) -> bool:
    return change.message == other.message and set(words(str(change.value))) < set(words(str(other.value)))


def _owner(change: Change, others: Sequence[Change], said: Sequence[Text]) -> Path | None:
    """Another field that was given the same words, and that the user named with them: "a blue shirt" is no hat."""
    own = set(words(change.value))
    rivals = (o for o in others if o.message == change.message and o.path != change.path and o.quote == change.quote)
    same = [other.path for other in rivals if own <= (theirs := set(words(other.value))) or theirs <= own]
    near = set(_near(change.value, said)) if same else set()
    named = [path for path in [change.path, *same] if any(alike(a, b) for a in near for b in telling(words(path[-1])))]
    return named[0] if named and change.path not in named else None


def _near(value: str, said: Sequence[Text]) -> Iterator[str]:
    """The value's words and the next one, wherever it was said. Those of a name, as in "Mexico City", do not count."""
    for text in said:
        for span in text.find_all(value):
            around = text.text[span.start : span.end].split() + text.text[span.end : span.end + 40].split()[:1]
            yield from words(" ".join(filter(str.islower, around)))
