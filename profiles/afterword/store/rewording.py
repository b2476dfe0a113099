"""A fact's key comes from its words, so a rebuild that words it differently would part it from a person's edit."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, select, update

from afterword.knowledge.statements import Words
from afterword.knowledge.vocabulary import content
from afterword.store.profiles import IS_OWN, Profile
from afterword.store.tables import LIVE, REBUILT, AnyRow, changes

_FACTS = (
    select(*changes.c["item", "message", "value", "author"])
    .where(IS_OWN, changes.c.op == "add", changes.c.item.startswith("fact_"), changes.c.dropped.is_(None))
    .order_by(changes.c.id)
)


def keep_edits(connection: Connection, profile: Profile) -> None:
    """Give the key of each edited fact to the new generation's wording of it.

    That is a new fact from the same message which only adds words or leaves some out. One that also tells another of
    the message's facts stays apart, since the edit would hide that too.
    """
    old, new = (connection.execute(_FACTS, profile.key | {"era": era}).all() for era in (LIVE, REBUILT))
    parted = {row.item for row in old if row.author} - {row.item for row in new}
    taken = {row.item for row in old}
    before, after = _by_message(old), _by_message(new)
    for row in (row for row in old if row.item in parted and row.message):
        others = [other for other in before[row.message] if other.item != row.item]
        wordings = [
            fact
            for fact in after[row.message]
            if fact.item not in taken
            and (_tells(fact, row) or _tells(row, fact))
            and not any(_tells(fact, other) and not _tells(row, other) for other in others)
        ]
        if wordings:
            key = min(wordings, key=lambda fact: abs(len(fact.value["text"]) - len(row.value["text"]))).item
            moved = update(changes).where(IS_OWN, changes.c.item == key).values(item=row.item)
            connection.execute(moved, profile.key | {"era": REBUILT})
            parted.remove(row.item)
            taken.add(key)


def _by_message(rows: Sequence[AnyRow]) -> dict[int, list[AnyRow]]:
    found = defaultdict(list)
    for row in rows:
        found[row.message].append(row)
    return found


def _tells(fact: AnyRow, other: AnyRow) -> bool:
    wanted = content(other.value["text"])
    return 0 < len(wanted) == len(Words(fact.value["text"]).among(wanted))
