"""Proposed facts, entities and relations become changes, or are dropped one by one with a reason.

A change that names a known fact has its key. The others get theirs from the store.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from afterword.knowledge.fold import period
from afterword.knowledge.item import USER
from afterword.knowledge.statements import MAX_CHARS, Checked, Statements, Words
from afterword.knowledge.vocabulary import WRITTEN_DATE, content, gist, is_english, is_negative
from afterword.messages import local_time
from afterword.profile.evidence import Evidence, Support, Unsupported
from afterword.profile.fold import Change, Dropped, Verdict, identity
from afterword.profile.proposals import Proposal
from afterword.profile.words import Text, words
from afterword.search.terms import STOP
from afterword.text import one_line

TYPES = ("person", "pet", "organisation", "project", "place", "concept")
_SELF = ("user", "the user", "i", "me", "myself")
_ADDS = re.compile(r"\b(also|as well|in addition|besides|auch|aussi|también)\b|\btoo\W*$", re.I)
_ENDS = re.compile(r"\b(until|till|through|for|next|this|to(day|night|morrow)|by|ends?|will)\b", re.I)
_NAMING = re.compile(r"\b(call\w*|aka|known|goes by|nickname\w*|name\w*|short|or)\b|[(\"“]", re.I)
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
        self.replaced = Counter[str]()
        self.listed: set[Any] = set()
        self.names: dict[Any, str] = {}

    def run(self, proposed: Proposed) -> Verdict:
        self.replaced.update(
            name for given in proposed.facts for name in re.findall(r"f\d+", given.get("replaces", "").lower())
        )
        self.listed = {identity(given.get("name", "")) for given in proposed.entities}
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
        if not (proposed := one_line(given.get("text", ""))):
            return
        text, support, borrowed, refused = self._checked(proposed, given.get("quote"))
        if refused:
            self._drop("fact", proposed, refused)
        if (key := (gist(text), support.line.message)) in self.stated:
            return
        self.stated.add(key)
        same, said = self.by_gist.get(gist(text)), Text(text)
        value = {
            "text": same.text if same else text,
            "topics": [one_line(topic).lower() for topic in given.get("topics", ()) if len(topic) <= 40][:5],
            "entities": [name for name in self.names.values() if said.find(name, exact=True)],
            "borrowed": borrowed,
            **_dates(given, support, self.statements.is_timed(support.line)),
        }
        added = self._change("add", "fact", value, support, same.key if same else "")
        again = self.evidence.repeats(support.quote, added.message)  # so that forgetting one message leaves the other
        changes = [added, *(self._change("add", "fact", value, other, added.item) for other in again)]
        links = [c for c in self.verdict.changes if c.path == ("relation",) and c.op == "add" and is_told_by(c, added)]
        for link in links if "until" in value else ():
            link.value["until"] = value["until"]
        for name in re.findall(r"f\d+", given.get("replaces", "").lower()):
            if not (old := self.known.get(name)) or old is same or not self._can_replace(name, text, support.quote):
                continue
            if old.at > added.at:  # an import of older conversations: what is known is the later word
                changes += [replace(change, op="remove", at=old.at, basis="outdated") for change in (added, *links)]
            else:
                changes.append(self._change("remove", "fact", None, support, old.key))
        self.verdict.changes.extend(changes)

    def _can_replace(self, name: str, new: str, said: str) -> bool:
        """A wrong replacement hides something true. Small models copy one id into every fact."""
        if _ADDS.search(said) and not is_negative(said):
            return False
        return self.replaced[name] == 1 or bool(Words(new).among(content(self.known[name].text)))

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
            checked = self.statements.check(one_line(given.get("description", "")), reword=False)
            at(checked.support).update(description=checked.text, borrowed=checked.borrowed)
        for alias in map(one_line, given.get("aliases", [])[:10]):
            with suppress(Unsupported):
                if identity(alias) not in self.listed and _can_name(alias, name, (found := self._named(alias)).quote):
                    at(found)["aliases"].append(alias)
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
        _, support, borrowed, _ = self.statements.check(said, reword=False)
        for name, found in named.items():
            self.names[identity(name)] = name
            found = support if Text(support.line.text).find(name) else found
            self.verdict.changes.append(self._change("add", "entity", {"name": name}, found))
        self.verdict.changes.append(
            self._change("add", "relation", {"relation": relation, "entities": ends, "borrowed": borrowed}, support)
        )

    def _checked(self, text: str, quote: str | None) -> Checked:
        if self.translated and quote and len(text) <= MAX_CHARS:
            support = self.evidence.support(text, "", quote)
            if not set(re.findall(r"\d+", WRITTEN_DATE.sub("", text))) <= set(words(support.line.text)):
                raise Unsupported("the user did not write it")
            return Checked(text, support)
        return self.statements.check(text)

    def _named(self, name: str) -> Support:
        if len(name) > _MAX_NAME or (STOP.issuperset(words(name)) and not name[1:].isupper()):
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


def _can_name(alias: str, name: str, said: str) -> bool:
    """A wrong alias would join two entities. Locker 42 is no name of locker 41."""
    if re.findall(r"\d+", alias) not in ([], re.findall(r"\d+", name)):
        return False
    return alias[0].lower() in (word[0] for word in words(name)) or _NAMING.search(said) is not None


def is_told_by(relation: Any, fact: Any) -> bool:
    """Whether the two changes say one thing, so that the relation ends with the fact."""
    named = set(words(" ".join([*fact.value.get("entities", ()), fact.value["text"]])))
    ends = (words(name) for name in relation.value["entities"] if name != USER)
    return bool(relation.message == fact.message) and not any(map(named.isdisjoint, ends))


def _dates(given: dict[str, Any], support: Support, is_timed: bool) -> dict[str, str]:
    """Without a word of time in the message, a date is the model's invention. A wrong end would hide the fact."""
    said = local_time(support.line.at, support.line.utc_offset)
    dates = {"day": str(said.date())}
    has_end = _ENDS.search(support.quote) or not is_english(words(support.quote))
    for key in ("date", "until")[: 1 + bool(has_end)] if is_timed else ():
        with suppress(ValueError):
            end = period(date := given.get(key, "").strip()[:10])[1].replace(tzinfo=said.tzinfo)
            if date != dates["day"] if key == "date" else end > said:
                dates[key] = date if key == "date" else end.isoformat()
    return dates
