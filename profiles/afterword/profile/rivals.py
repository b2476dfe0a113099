"""Supported values of one reply that cannot all stand: several for one field, or the same words for two fields."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from afterword.profile.fold import Change, Path
from afterword.profile.slots import Slot
from afterword.profile.words import Text, alike, telling, words

_CHOICES = re.compile(r"""[,;:/|("“]|\s'|\b(or|like|such as|e\.?g)\b""", re.I)


def echoes(values: list[Any], slots: Iterable[Slot]) -> list[Any]:
    """Of several values for one field, those that just repeat a field's name or description."""
    if len(values) < 2:
        return []
    wording = Text(" ".join(f"{s.name} {'' if _CHOICES.search(s.description) else s.description}" for s in slots))
    return [value for value in values if value and (said := words(str(value))) and all(map(wording.has, said))]


def outdone(changes: Sequence[Change], said: Sequence[Text]) -> Iterator[tuple[Change, str]]:
    """`changes` set or add a value, in the reply's order; the user wrote `said`. Yields the losers, with reasons."""
    by_field = defaultdict[Path, list[Change]](list)
    by_quote = defaultdict[Any, list[Change]](list)
    for change in (change for change in changes if isinstance(change.value, str)):
        by_quote[change.message, change.quote].append(change)
    for change in changes:
        if isinstance(change.value, str) and (why := _misplaced(change, by_quote[change.message, change.quote], said)):
            yield change, why
        elif change.op == "add":
            continue
        elif any(_is_part(change, other) for other in by_field[change.path]):
            yield change, "it is a part of another value"
        else:
            by_field[change.path].append(change)
    for *earlier, current in filter(None, by_field.values()):
        # "I used to be a teacher" may come last in the chat. Those said before the current one stay, as history.
        yield from ((change, "another value is current") for change in earlier if change.message > current.message)


def _is_part(change: Change, other: Change) -> bool:
    return change.message == other.message and set(words(str(change.value))) < set(words(str(other.value)))


def _misplaced(change: Change, neighbours: Sequence[Change], said: Sequence[Text]) -> str | None:
    """Why words that other fields were given too are not this one's: "a blue shirt" is no hat."""
    own = set(words(change.value))
    rivals = [(other.path, set(words(other.value))) for other in neighbours if other.path != change.path]
    # An item of a list may well hold another field's value: the goal of learning the Welsh language.
    same = [path for path, theirs in rivals if own <= theirs or (theirs <= own and change.op == "set")]
    near = set(_near(change.value, said)) if same else set()
    named = [path for path in [change.path, *same] if any(alike(a, b) for a in near for b in telling(words(path[-1])))]
    if named:
        return None if change.path in named else f"the user said it of {'.'.join(named[0])}"
    copies = {path for path, theirs in rivals if theirs == own}
    is_filler = len(copies) > 1 and len(Text(change.quote or "").find_all(change.value)) < 2
    return "the same words were given for several fields" if is_filler else None


def _near(value: str, said: Sequence[Text]) -> Iterator[str]:
    """The value's words and the next one, wherever it was said. Those of a name, as in "Mexico City", do not count."""
    for text in said:
        for span in text.find_all(value):
            around = text.text[span.start : span.end].split() + text.text[span.end : span.end + 40].split()[:1]
            yield from words(" ".join(filter(str.islower, around)))
