"""Items as lines of the context block: each with its date, and nothing twice."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from afterword.knowledge.item import AGENT, Item
from afterword.knowledge.vocabulary import content, is_negative
from afterword.profile.evidence import parts


def item_lines(groups: Sequence[Iterable[Item]], profile: dict[str, Any]) -> list[list[str]]:
    """What an earlier group or the profile has said is left out."""
    fields = profile.items() if any(groups) else ()
    values = [(key.casefold(), value.casefold()) for key, held in fields for value in parts(held)]
    seen: set[str] = set()
    result: list[list[str]] = []
    for items in groups:
        result.append([])
        for item in items:
            for text, date in _statements(item):
                plain = " ".join(text.casefold().split()).rstrip(".")
                if plain not in seen and not (item.by is None and _is_in_profile(plain, values)):
                    result[-1].append(f"{date}: {text}")
                seen.add(plain)
    return result


def _statements(item: Item) -> Iterator[tuple[str, object]]:
    if item.text != item.name:
        yield item.text, _dated(item) + ", noted by an agent" * (item.by == AGENT)
    for link in item.relations[:10]:
        yield f"{link.source} {link.relation} {link.target}", link.at.date()


def _dated(item: Item) -> str:
    date = item.date or str(item.at.date())
    return f"{date}, until {item.expires_at - timedelta(microseconds=1):%Y-%m-%d}" if item.expires_at else date


def _is_in_profile(text: str, values: list[tuple[str, str]]) -> bool:
    """Whether a fact has no word of substance but a value and the name of its field."""
    return any(_says_only(text, f"{field} {value}") for field, value in values if value in text)


def _says_only(text: str, pair: str) -> bool:
    longest = max([word for word in text.split() if word not in pair and word.isalpha()], key=len, default="")
    if len(longest) > 4 and content(longest):  # most facts say more, and this one word shows it
        return False
    return not is_negative(text) and set(content(text)) <= set(content(pair))
