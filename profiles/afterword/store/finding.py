"""Search. Filters are conditions of every statement that chooses entries, so none is applied after a cut-off.

An owner's entries are all scored, unless there are very many. Then the indexes propose some: the nearest in meaning,
and those with the rarest of the keywords.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, cast, func, literal, select

from afterword.knowledge.item import Item
from afterword.search import ranking, vectors
from afterword.search.terms import keywords
from afterword.search.vectors import Vectors
from afterword.spec import DAY
from afterword.store import matching, pgvector, reading
from afterword.store import tables as t
from afterword.store.entries import hashed
from afterword.store.reading import View
from afterword.store.tables import UNEMBEDDED, AnyRow

MAX_KEYWORDS = 200
_PROPOSED = 200  # by each index
_NUMBERS = ("id", "owner", "session", "seq", "size", "asks", "about", "at", "learned")
_SCORED = select(*t.entries.c[_NUMBERS], func.coalesce(t.entries.c.embedder, -1), t.entries.c.vector)
# Every statement here has an index, and the planner cannot know how few rows one owner's terms match.
_BEGIN = "BEGIN READ ONLY; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL hnsw.ef_search = 400"


@dataclass(frozen=True)
class Query:
    """An entry is as near in meaning as it is to the nearest of `vectors`, which were made under `tag`."""

    text: str
    limit: int
    vectors: Vectors | None = None
    tag: int = 0


class Found(NamedTuple):
    """`unembedded` are entries, other than messages, that no worker has reached yet."""

    hits: list[Item]
    unembedded: list[int]


def find(connection: Connection, view: View, query: Query, owners: Sequence[AnyRow] | None = None) -> Found:
    owners = view.owners(connection) if owners is None else owners
    if not owners:
        return Found([], [])
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_BEGIN)
    wanted = keywords(query.text)[:MAX_KEYWORDS]
    rows: list[AnyRow] = []
    typical: list[int] = []
    holders: list[list[Any]] = [[] for _ in wanted]
    for owner in owners:
        sample, proposed, postings = _Owner(connection, view, query, owner, wanted).candidates()
        rows += [*sample, *proposed]
        typical += [row[0] for row in sample]
        for all_of_them, some in zip(holders, postings, strict=True):
            all_of_them.append(some)
    if not rows:
        return Found([], [])

    rows.sort(key=lambda row: (row[2], row[3], row[0]))
    *numbers, tags, stored = zip(*rows, strict=True)
    column = dict(zip(_NUMBERS, np.array(numbers, np.float64), strict=True))
    ids, embedder = column["id"].astype(np.int64), np.array(tags)
    cosine = np.full(len(rows), np.nan)
    if query.vectors is not None and len(places := np.flatnonzero(embedder == query.tag)):
        cosine[places] = vectors.cosines([stored[place] for place in places], query.vectors)
    stale = (column["learned"] > 0) & (column["at"] + view.spec.stale_days * DAY <= owners[0].now)
    shape = (column["session"], column["seq"], column["size"], column["asks"] > 0, column["about"])
    candidates = ranking.Candidates(*shape, stale, cosine, np.isin(ids, typical))

    merged = [np.concatenate(some) for some in holders]
    holds = np.array([np.isin(ids, some) for some in merged], bool).reshape(len(wanted), len(rows))
    is_large = any(owner.is_large for owner in owners)
    counts = list(map(len, merged)) if is_large else holds.sum(axis=1)
    among = reading.SCAN * 4 if is_large else len(rows)
    weights = np.array([ranking.rarity(count, among) if count else 0 for count in counts], np.float64)
    scores = ranking.scores(candidates, holds, weights, query.text)

    best = [place for place in np.lexsort((-ids, -column["at"], -scores))[: query.limit] if scores[place] > 0]
    chosen = {int(ids[place]): round(float(scores[place]), 6) for place in best}
    found = reading.items(connection, view, owners, reading.whole(t.entries.c.id.in_(chosen))) if chosen else {}
    hits = [replace(found[number], score=score) for number, score in chosen.items() if number in found]
    return Found(hits, ids[(embedder == UNEMBEDDED) & (column["session"] == 0)].tolist())


class _Owner:
    def __init__(self, connection: Connection, view: View, query: Query, owner: AnyRow, wanted: list[str]) -> None:
        self.connection, self.query, self.owner = connection, query, owner
        self.seen, self.terms = view.sees(owner), hashed(owner, wanted)
        self.size = max(_PROPOSED, query.limit * 2)

    def candidates(self) -> tuple[Sequence[AnyRow], Sequence[AnyRow], list[Any]]:
        """Entries that were taken blindly, those that an index proposed, and the holders of each keyword."""
        listed = matching.postings(self.connection, self.terms, reading.SCAN + 1) if self.terms else []
        postings = [np.array(text.split(",") if text else [], np.int64) for text in listed]
        if not self.owner.is_large:
            return self._rows(), [], postings
        order = (t.entries.c.kind.desc(), t.entries.c.rank.desc())
        sample = self.connection.execute(_SCORED.where(*self.seen).order_by(*order).limit(self.size)).all()
        common = [term for term, some in zip(self.terms, postings, strict=True) if len(some) > reading.SCAN]
        proposed: list[AnyRow] = []
        if len(sample) == self.size:  # or else the filters have left no more than these
            ids = {*self._nearest(), *self._with_rare(postings), *self._with_common(common)} - {r.id for r in sample}
            proposed += self._rows(t.entries.c.id.in_(ids))
        ids_of_all = [row.id for row in (*sample, *proposed)]
        for place, term in enumerate(self.terms):
            if term in common:  # its postings were cut short
                postings[place] = np.union1d(postings[place], matching.holders_among(self.connection, term, ids_of_all))
        return sample, proposed, postings

    def _rows(self, *which: ColumnElement[bool]) -> Sequence[AnyRow]:
        return self.connection.execute(_SCORED.where(*self.seen, *which)).all()

    def _ids(self, *which: ColumnElement[bool], order: Any = None) -> Sequence[int]:
        query = select(t.entries.c.id).where(*self.seen, *which).order_by(order).limit(self.size)
        return self.connection.scalars(query).all()

    def _with_rare(self, postings: list[Any]) -> list[int]:
        if not (rare := [some for some in postings if 0 < len(some) <= reading.SCAN]):
            return []
        ids, places = np.unique(np.concatenate(rare), return_inverse=True)
        worth = np.concatenate([np.full(len(some), ranking.rarity(len(some), reading.SCAN * 4)) for some in rare])
        ranked = ids[np.lexsort((-ids, -np.bincount(places, worth)))].tolist()
        kept: list[int] = []
        for start in range(0, len(ranked), self.size):
            kept += self._ids(t.entries.c.id.in_(ranked[start : start + self.size]))
            if len(kept) >= self.size // 2:
                break
        return kept

    def _with_common(self, common: list[str]) -> Sequence[int]:
        with_all = self._ids(matching.holding(common)) if common else []
        is_enough = len(common) < 2 or len(with_all) >= self.query.limit
        return with_all if is_enough else [*with_all, *self._ids(matching.holding(common, "|"))]

    def _nearest(self) -> Iterable[int]:
        if (wanted := self.query.vectors) is None:
            return []
        comparable = t.entries.c.embedder == self.query.tag
        if self.connection.dialect.name != "postgresql" or len(wanted) > 1:
            query = select(t.entries.c.id, t.entries.c.vector).where(*self.seen, comparable)
            pages = self.connection.execute(query).partitions(2000)
            scored = (
                pair
                for page in pages
                for pair in zip(
                    vectors.cosines([row[1] for row in page], wanted), (row[0] for row in page), strict=True
                )
            )
            return [number for _, number in nlargest(self.size, scored)]
        signature = cast(literal(vectors.signature(wanted[0])), t.Signature())
        if self.owner.namespace is not None and pgvector.is_indexed(self.connection):
            near = select(t.entries.c.id).where(t.entries.c.shared).order_by(t.entries.c.signature.op("<~>")(signature))
            ids = self.connection.scalars(near.limit(self.size * 2)).all()
            if len(kept := self._ids(t.entries.c.id.in_(ids), comparable)) >= self.size // 2:
                return kept
        return self._ids(comparable, order=func.bit_count(t.entries.c.signature.op("#")(signature)))
