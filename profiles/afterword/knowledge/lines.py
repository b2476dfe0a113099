"""Items as lines of the context block: each with its date, and nothing twice."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from afterword.knowledge.item import Item
from afterword.knowledge.statements import content, is_negative
from afterword.profile.evidence import parts


def item_lines(groups: Sequence[Iterable[Item]], profile: dict[str, Any]) -> list[list[str]]:
    """What an earlier group or the profile has said is left out."""
    values = [(key, value.casefold()) for key, held in profile.items() for value in parts(held)]
    seen: set[str] = set()
    result: list[list[str]] = []
    for items in groups:
        result.append([])
        for item in items:
            said = [(item.text, _dated(item))] if item.kind != "entity" or item.text != item.name else []
            links = (f"{link.source} {link.relation} {link.target}" for link in item.relations[:10])
            said += [(text, f"{link.at:%Y-%m-%d}") for text, link in zip(links, item.relations, strict=False)]
            for text, date in said:
                plain = " ".join(text.casefold().split()).rstrip(".")
                if plain not in seen and not (item.by is None and _is_in_profile(plain, values)):
                    result[-1].append(f"{date}: {text}")
                seen.add(plain)
    return result


def _dated(item: Item) -> str:
    date = item.date or f"{item.at:%Y-%m-%d}"
    return f"{date}, until {item.expires_at - timedelta(microseconds=1):%Y-%m-%d}" if item.expires_at else date


def _is_in_profile(text: str, values: list[tuple[str, str]]) -> bool:
    """Whether a fact has no word of substance but a value and the name of its field."""
    return any(
        value in text and not is_negative(text) and set(content(text)) <= set(content(f"{field} {value}"))
        for field, value in values
    )
