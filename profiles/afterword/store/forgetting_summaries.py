"""Summaries that may know what was forgotten: they are withheld until a worker has written them again."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from afterword.knowledge.statements import Words
from afterword.knowledge.vocabulary import content
from afterword.profile.mentions import Mentions
from afterword.store import entries, rebuilding, schedule
from afterword.store import tables as t
from afterword.store.tables import LIVE, AnyRow

_CHANGE = update(t.summaries).where(*(t.summaries.c[name] == bindparam(f"its_{name}") for name in schedule.KEY))


def withhold(
    connection: Connection, user: AnyRow, touched: Mapping[int, int], mentions: Mentions, lost_facts: Sequence[AnyRow]
) -> list[dict[str, Any]]:
    """Returns their keys in the queue, which must be counted again.

    `touched` has the first changed message of each session. Other sessions' summaries saw the profile and the facts.
    """
    facts = [(row.recorded_at, content(row.value["text"])) for row in lost_facts]

    def knows(row: AnyRow) -> bool:
        if touched.get(row.session, row.through_seq + 2) <= row.through_seq + 1 or mentions.occur_in(row.summary):
            return True
        text = Words(row.summary)  # it can repeat a fact that was in its prompt in its own words
        return any(3 * len(text.among(words)) >= 2 * len(words) > 0 for at, words in facts if at <= row.updated_at)

    rows = connection.execute(select(t.summaries).where(t.summaries.c.owner == user.id)).all()
    asking = [row for row in rows if row.asked and (row.session in touched or mentions.occur_in(row.asked))]
    knowing = [row for row in rows if row.summary and knows(row)]
    _change(connection, asking, asked=None)
    _change(connection, knowing, summary=None, through_seq=0, updated_at=user.now)
    for row in knowing:
        entries.renew_summary(connection, user, row.spec, row.session)
    for spec in {row.spec for row in knowing}:
        for some in t.chunks([row for row in knowing if row.spec == spec]):
            _summarise_again(connection, spec, {row.session: schedule.key_of(row) for row in some}, user.now)
    return list(map(schedule.key_of, knowing))


def _change(connection: Connection, rows: Sequence[AnyRow], **values: Any) -> None:
    if rows:
        keys = ({f"its_{name}": value for name, value in schedule.key_of(row).items()} for row in rows)
        connection.execute(_CHANGE, [key | values for key in keys])


def _summarise_again(connection: Connection, spec: str, keys: Mapping[int, dict[str, Any]], now: float) -> None:
    """`keys` are by session."""
    of_sessions = (t.work.c.session.in_(keys), t.work.c.spec == spec, t.work.c.generation == LIVE)
    connection.execute(delete(t.work).where(*of_sessions, t.work.c.summary_only))
    query = rebuilding.digested(spec, t.messages.c.session, t.messages.c.seq, rebuilding.WEIGHT)
    found = connection.execute(query.where(t.messages.c.session.in_(keys)).order_by(t.messages.c.session)).all()
    work = [
        row
        for session, messages in groupby(found, lambda message: message[0])
        for row in schedule.work_rows(keys[session], [message[1:] for message in messages], now, summary_only=True)
    ]
    if work:
        connection.execute(insert(t.work), work)
