"""Search: the candidates of each owner that a reader may see, scored together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from afterword.knowledge.item import Item
from afterword.search import ranking, vectors
from afterword.search.terms import keywords
from afterword.spec import DAY
from afterword.store import candidates, reading
from afterword.store import tables as t
from afterword.store.candidates import Candidates, Ids, Query
from afterword.store.matching import among
from afterword.store.reading import View
from afterword.store.tables import UNEMBEDDED, AnyRow

MAX_KEYWORDS = 200
# Every statement here has an index. The best plan depends on the owner, and the planner cannot know how few rows one
# owner's terms match.
_SETTINGS = (
    "enable_seqscan = off",
    "jit = off",
    "max_parallel_workers_per_gather = 0",
    "plan_cache_mode = force_custom_plan",
    "hnsw.ef_search = 1000",
)
_BEGIN = "; SET LOCAL ".join(("BEGIN READ ONLY", *_SETTINGS))


class Found(NamedTuple):
    """`unembedded` are entries, other than messages, that no worker has reached yet."""

    hits: list[Item]
    unembedded: list[int]


def find(connection: Connection, view: View, query: Query, owners: Sequence[AnyRow] | None = None) -> Found:
    owners = view.owners(connection) if owners is None else owners
    if owners and connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_BEGIN)
    wanted = keywords(query.text)[:MAX_KEYWORDS]
    gathered = [Candidates(connection, view, query, owner).gather(wanted) for owner in owners]
    if not (rows := {number: row for each in gathered for number, row in each.rows.items()}):
        return Found([], [])

    stored, size = list(rows.values()), candidates.HEAD.itemsize
    traits = np.frombuffer(b"".join([row[:size] for row in stored]), candidates.HEAD)
    cosine = np.full(len(rows), np.nan)
    if query.vectors is not None and (places := np.flatnonzero(traits["embedder"] == query.tag).tolist()):
        cosine[places] = vectors.cosines([stored[place][size:] for place in places], query.vectors)
    order = np.lexsort((traits["seq"], traits["session"]))
    ids, traits = np.array(list(rows))[order], traits[order]
    typical = np.isin(ids, [number for each in gathered for number in each.typical])
    stale = traits["learned"] & (traits["at"] + view.spec.stale_days * DAY <= owners[0].now)
    shape = {name: traits[name] for name in ("session", "seq", "size", "asks", "about")}
    found = ranking.Candidates(**shape, stale=stale, cosine=cosine[order], typical=typical)

    holders = [np.concatenate(some) for some in zip(*(each.postings for each in gathered), strict=True)]
    holds = _holds(ids, holders)
    is_large = any(each.is_large for each in gathered)
    counts, total = (map(len, holders), candidates.SCAN * 4) if is_large else (holds.sum(axis=1), len(rows))
    weights = np.array([ranking.rarity(count, total) if count else 0 for count in counts], np.float64)
    scores = ranking.scores(found, holds, weights, query.text)

    best = [place for place in np.lexsort((-ids, -traits["at"], -scores))[: query.limit] if scores[place] > 0]
    chosen = {int(ids[place]): round(float(scores[place]), 6) for place in best}
    items = reading.items(connection, view, owners, reading.whole(among(t.entries.c.id, chosen))) if chosen else {}
    hits = [replace(items[number], score=score) for number, score in chosen.items() if number in items]
    return Found(hits, ids[(traits["embedder"] == UNEMBEDDED) & (traits["session"] == 0)].tolist())


def _holds(ids: Ids, holders: Sequence[Ids]) -> ranking.Flags:
    """For each keyword, which of `ids` are among its holders. A batch has hundreds, so all are looked up at once."""
    holds = np.zeros((len(holders), len(ids)), bool)
    if holders:
        every, order = np.concatenate(holders), np.argsort(ids)
        places = order[np.searchsorted(ids[order], every) % len(ids)]
        keyword, found = np.repeat(np.arange(len(holders)), list(map(len, holders))), ids[places] == every
        holds[keyword[found], places[found]] = True
    return holds
