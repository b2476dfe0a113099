"""Proposed facts, entities and relations become changes, or are dropped one by one with a reason.

A change that names a known fact has its key. The others get theirs from the store.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from afterword.knowledge.fold import period
from afterword.knowledge.item import USER
from afterword.knowledge.statements import MAX_CHARS, Checked, Statements, gist, is_english, is_negative
from afterword.messages import local_time
from afterword.profile.evidence import Evidence, Support, Unsupported
from afterword.profile.fold import Change, Dropped, Verdict, identity
from afterword.profile.review import Proposal
from afterword.profile.words import Text, words
from afterword.search.terms import STOP
from afterword.text import one_line

TYPES = ("person", "pet", "organisation", "project", "place", "concept")
_SELF = ("user", "the user", "i", "me", "myself")
_ADDS = re.compile(r"\b(also|too|as well|another|in addition|besides)\b", re.I)
_CHANGES = re.compile(
    r"\b(now|longer|anymore|moved?|instead|actually|chang\w+|switch\w+|new|left|rather|sorry)\b", re.I
)
_ENDS = re.compile(r"\b(until|till|through|for|next|this|to(day|night|morrow)|on|by|in|ends?)\b|\d", re.I)
_MAX_NAME = 100


class Known(NamedTuple):
    """A stored fact as the model sees it. `at` is when it was last said."""

    key: str
    text: str
    at: float


@dataclass(frozen=True)
class Proposed:
    """As the model gave them, each value a string or a list of strings."""

    facts: list[dict[str, Any]] = field(default_factory=list)
    entities: list[dict[str, Any]] = field(default_factory=list)
    relations: list[dict[str, Any]] = field(default_factory=list)
    retracted: list[Proposal] = field(default_factory=list)


def local_id(number: int) -> str:
    return f"f{number}"


def is_local_id(text: str) -> bool:
    return re.fullmatch(r"f\d+|facts?", text.strip().lower()) is not None


class KnowledgeReview:
    """Of one reply. With `translated` the statements are in another language, so their quotes must vouch for them."""

    def __init__(self, known: Sequence[Known], evidence: Evidence, session_id: str, *, translated: bool) -> None:
        self.known = {local_id(number): fact for number, fact in enumerate(known, 1)}
        self.by_gist = {gist(fact.text): fact for fact in known}
        self.evidence, self.session_id, self.translated = evidence, session_id, translated
        self.statements = Statements(evidence, [fact.text for fact in known])
        self.verdict = Verdict([], [])
        self.stated: set[tuple[str, int]] = set()
        self.names: dict[Any, str] = {}

    def run(self, proposed: Proposed) -> Verdict:
        steps = (("entity", proposed.entities), ("relation", proposed.relations), ("fact", proposed.facts))
        for kind, proposals in steps:
            for given in proposals:
                try:
                    getattr(self, f"_{kind}")(given)
                except Unsupported as reason:
                    text = " ".join(given.get(key, "") for key in ("text", "name", "source", "relation", "target"))
                    if gist(text) not in self.by_gist:  # repeating what the prompt showed proposes nothing
                        self._drop(kind, one_line(text), str(reason))
        for claim in proposed.retracted:
            self._retract(claim)
        return self.verdict

    def _fact(self, given: dict[str, Any]) -> None:
        if not (text := one_line(given.get("text", ""))):
            return
        text, support = self._checked(text, given.get("quote"))
        same, said = self.by_gist.get(gist(text)), Text(text)
        value = {
            "text": same.text if same else text,
            "topics": [one_line(topic).lower() for topic in given.get("topics", ()) if 0 < len(topic.strip()) <= 40][
                :5
            ],
            "entities": [name for name in self.names.values() if said.find(name, exact=True)],
            **_dates(given, support, self.statements.is_timed(support.line)),
        }
        added = self._change("add", "fact", value, support, same.key if same else "")
        if (key := (gist(text), added.message)) in self.stated:
            return
        self.stated.add(key)
        self.verdict.changes.append(added)
        again = self.evidence.repeats(support.quote, added.message)  # so that forgetting one message leaves the other
        self.verdict.changes.extend(self._change("add", "fact", value, other, added.item) for other in again)
        for name in re.findall(r"f\d+", given.get("replaces", "").lower()):
            if (old := self.known.get(name)) and old is not same and _can_replace(old.text, text, support.quote):
                if old.at > added.at:  # an import of older conversations: what is known is the later word
                    self.verdict.changes.append(replace(added, op="remove", at=old.at, basis="outdated"))
                else:
                    self.verdict.changes.append(self._change("remove", "fact", None, support, old.key))

    def _retract(self, claim: Proposal) -> None:
        said = str(claim.value or "")
        old = self.known.get(claim.field.strip().lower()) or self.known.get(said) or self.by_gist.get(gist(said))
        try:
            if not old:
                raise Unsupported("no such fact is known")
            support = self.evidence.retraction(claim.quote, old.text)
            self.verdict.changes.append(self._change("remove", "fact", None, support, old.key))
        except Unsupported as reason:
            self._drop("fact", claim.field, str(reason), "remove")

    def _entity(self, given: dict[str, Any]) -> None:
        if (name := one_line(given.get("name", ""))).lower() in ("", *_SELF):
            return
        support = self._named(name)
        value: dict[str, Any] = {"name": name, "aliases": [], "attributes": {}}
        kind = given.get("type", "").strip().lower().replace("z", "s")
        value |= {"type": kind} if kind in TYPES else {}
        # Each part rests on its own message, so that it goes when that is forgotten.
        parts = {support.line.message: (support, value)}

        def at(found: Support) -> dict[str, Any]:
            return parts.setdefault(found.line.message, (found, {"name": name, "aliases": [], "attributes": {}}))[1]

        with suppress(Unsupported):
            description, found = self.statements.check(one_line(given.get("description", "")), reword=False)
            at(found)["description"] = description
        for alias in map(one_line, given.get("aliases", [])[:10]):
            with suppress(Unsupported):
                if re.findall(r"\d+", alias) in ([], re.findall(r"\d+", name)):  # locker 42 is no name of locker 41
                    at(self._named(alias))["aliases"].append(alias)
        for key, _, said in (one_line(pair).partition(":") for pair in given.get("attributes", [])[:20]):
            with suppress(Unsupported):
                if 0 < len(key) <= 40 and (said := said.strip()):
                    self.evidence.refuse_if_borrowed(key, asked=True)
                    at(self.statements.check(said, reword=False).support)["attributes"][key.strip().lower()] = said
        self.names[identity(name)] = name
        self.verdict.changes.extend(self._change("add", "entity", part, found) for found, part in parts.values())

    def _relation(self, given: dict[str, Any]) -> None:
        source, relation, target = (one_line(given.get(key, "")) for key in ("source", "relation", "target"))
        ends = [USER if name.lower() in _SELF else name for name in (source, target)]
        relation = relation.replace("_", " ").lower()
        if not all([*ends, relation]) or identity(ends[0]) == identity(ends[1]) or len(relation) > _MAX_NAME:
            raise Unsupported("it does not link two things")
        named = {name: self._named(name) for name in ends if name != USER}
        said = f"{ends[0]} {'' if self.translated else relation} {ends[1]}"
        support = self.statements.check(said, reword=False).support
        for name, found in named.items():
            self.names[identity(name)] = name
            found = support if Text(support.line.text).find(name) else found
            self.verdict.changes.append(self._change("add", "entity", {"name": name}, found))
        self.verdict.changes.append(self._change("add", "relation", {"relation": relation, "entities": ends}, support))

    def _checked(self, text: str, quote: str | None) -> Checked:
        if self.translated and quote and len(text) <= MAX_CHARS:
            return Checked(text, self.evidence.support(text, "", quote))
        return self.statements.check(text)

    def _named(self, name: str) -> Support:
        if len(name) > _MAX_NAME or STOP.issuperset(words(name)):
            raise Unsupported("it is no name")
        support = self.evidence.support(name, "")
        if Text(support.line.text).find(name) and not Text(support.line.text).find_all(name):
            raise Unsupported("the user did not write it")  # its words, but not as one name
        return support

    def _change(self, op: Any, kind: str, value: Any, support: Support, key: str | None = "") -> Change:
        return support.behind(Change(op, (kind,), value, item=key), self.session_id)

    def _drop(self, kind: str, text: str, reason: str, op: Any = "add") -> None:
        change = Change(op, (kind,), {"text": text[:MAX_CHARS]}, session_id=self.session_id, item="")
        self.verdict.dropped.append(Dropped(change, reason))


def _can_replace(old: str, new: str, said: str) -> bool:
    """A wrong replacement hides something true, so the user's sentence must read as a correction."""
    if is_negative(said) or _CHANGES.search(said) or not is_english(said):
        return True
    return not _ADDS.search(said) and not set(gist(old).split()).isdisjoint(set(gist(new).split()) - STOP)


def _dates(given: dict[str, Any], support: Support, is_timed: bool) -> dict[str, str]:
    """Without a word of time in the message, a date is the model's invention. A wrong end would hide the fact."""
    said = local_time(support.line.at, support.line.utc_offset)
    dates = {"date": f"{said:%Y-%m-%d}"}
    has_end = _ENDS.search(support.quote) or not is_english(support.quote)
    for key in ("date", "until")[: 1 + bool(has_end)] if is_timed else ():
        with suppress(ValueError):
            end = period(date := given.get(key, "").strip()[:10])[1].replace(tzinfo=said.tzinfo)
            if key == "date" or end > said:
                dates[key] = date if key == "date" else end.isoformat()
    return dates
