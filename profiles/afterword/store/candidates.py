"""Which of an owner's entries a search scores. Filters are part of every statement here, so none follows a cut-off.

That is all of them, unless there are very many. Then the indexes propose some: the nearest in meaning, and those with
the rarest of the keywords.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from afterword.search import ranking, vectors
from afterword.search.vectors import Vectors
from afterword.store import matching, pgvector
from afterword.store import tables as t
from afterword.store.entries import TRAITS, hashed
from afterword.store.matching import among
from afterword.store.reading import View
from afterword.store.tables import AnyRow

SCAN = 5000  # entries; an owner with more is large
_PROPOSED = 200  # by each index
_entry, _signed = t.entries.c, t.signatures.c
_SCORED = select(_entry.id, _entry.traits, func.coalesce(_entry.embedder, -1), _entry.vector)
_BEYOND = select(_entry.kind).where(_entry.owner == bindparam("owner")).offset(bindparam("scan")).limit(1)
_large_until: dict[int, float] = {}  # finding that out costs as much as a search

Ids = NDArray[np.int64]
Rows = dict[int, bytes]  # by id: a HEAD, and then the vector
HEAD = np.dtype([*((name, f"<{code}") for name, code in TRAITS.items()), ("embedder", "<i4")])
_tag = Struct("<i").pack


@dataclass(frozen=True)
class Query:
    """An entry is as near in meaning as it is to the nearest of `vectors`, which were made under `tag`."""

    text: str
    limit: int
    vectors: Vectors | None = None
    tag: int = 0


class Gathered(NamedTuple):
    """`typical` are the rows that no index proposed, and `postings` the holders of each keyword."""

    rows: Rows
    typical: list[int]
    postings: list[Ids]
    is_large: bool


class Candidates:
    def __init__(self, connection: Connection, view: View, query: Query, owner: AnyRow) -> None:
        self.connection, self.view, self.query, self.owner = connection, view, query, owner
        self.size = max(_PROPOSED, query.limit * 2)

    def gather(self, keywords: Sequence[str]) -> Gathered:
        terms, everything = hashed(self.owner, keywords), _SCORED.where(*self.view.sees(self.owner))
        if not self._is_large():
            return Gathered(rows := self._fetch(everything), list(rows), self._postings(terms, SCAN), False)
        postings = self._postings(terms, most := SCAN * 2 // 5)
        common = [term for term, some in zip(terms, postings, strict=True) if len(some) == most]
        labelled = self._postings(["&".join(hashed(self.owner, self.view.labels))], SCAN) if self.view.labels else []
        if labelled and len(labelled[0]) < SCAN:
            seen = replace(self.view, labels=()).sees(self.owner, by_id=True)
            sample = rows = self._fetch(_SCORED.where(*seen, among(_entry.id, labelled[0].tolist())))
        else:
            sample = rows = self._fetch(everything.order_by(_entry.kind.desc(), _entry.rank.desc()).limit(self.size))
            if len(sample) == self.size:  # with fewer, the filters have left no more than these
                rare = self._with_rare([some for some in postings if len(some) < most])
                rows = (
                    sample | rare | self._nearest() | (self._with_common(common) if len(rare) < self.size // 2 else {})
                )
        held = matching.terms_of(self.connection, rows) if common else {}
        for place, term in enumerate(terms):
            if term in common:  # its postings were cut short
                holders = np.array([number for number, text in held.items() if term in text], np.int64)
                postings[place] = np.concatenate([postings[place], holders])
        return Gathered(rows, list(sample), postings, True)

    def _postings(self, terms: Sequence[str], most: int) -> list[Ids]:
        listed = matching.postings(self.connection, terms, most) if terms else []
        return [np.fromstring(text, np.int64, sep=",") for text in listed]

    def _is_large(self) -> bool:
        if _large_until.get(key := hash(self.owner.secret), 0) < time.monotonic():
            _large_until.pop(key, None)
            if self.connection.scalar(_BEYOND, {"owner": self.owner.id, "scan": SCAN}):
                _large_until[key] = time.monotonic() + 3600
        return key in _large_until

    def _fetch(self, query: Any) -> Rows:
        """A few at a time from the driver: thousands of tuples at once would set off the garbage collector."""
        rows: Rows = {}
        with self.connection.execute(query) as result:
            while page := result.cursor.fetchmany(200):
                rows |= {id: b"".join((traits, _tag(embedder), vector or b"")) for id, traits, embedder, vector in page}
        return rows

    def _rows(self, which: ColumnElement[bool]) -> Rows:
        return self._fetch(_SCORED.where(*self.view.sees(self.owner, by_id=True), which).limit(self.size * 2))

    def _with_rare(self, postings: list[Ids]) -> Rows:
        if not (rare := [some for some in postings if len(some)]):
            return {}
        ids, places = np.unique(np.concatenate(rare), return_inverse=True)
        worth = np.concatenate([np.full(len(some), ranking.rarity(len(some), SCAN * 4)) for some in rare])
        ranked = ids[np.lexsort((-ids, -np.bincount(places, worth)))].tolist()
        kept: Rows = {}
        start, step = 0, self.size
        while start < len(ranked) and len(kept) < self.size // 2:
            kept |= self._rows(among(_entry.id, ranked[start : start + step]))
            start, step = start + step, step * 4
        return kept

    def _with_common(self, common: list[str]) -> Rows:
        ways = [common] if len(common) > 1 else []
        rows: Rows = {}
        for terms in (*ways, *([term] for term in common)):
            if len(rows) < self.query.limit:
                rows |= self._rows(matching.holding([*terms, *hashed(self.owner, self.view.labels)]))
        return rows

    def _nearest(self) -> Rows:
        if (wanted := self.query.vectors) is None:
            return {}
        if self.connection.dialect.name != "postgresql" or len(wanted) > 1:
            return self._rows(among(_entry.id, self._compared(wanted)))
        given = t.Bits(vectors.signature(vectors.packed(wanted[0])))
        distance = func.bit_count(_signed.signature.op("#")(given))
        own = select(_signed.entry).where(_signed.owner == self.owner.id, _signed.embedder == self.query.tag)
        # From the quickest way to the surest. The first two do not know what this reader may see.
        ways = [own.order_by(distance)] if not (self.view.labels or self.view.since or self.view.until) else []
        if ways and self.owner.namespace is not None and pgvector.is_indexed(self.connection):
            ways.insert(0, select(_signed.entry).where(_signed.shared).order_by(_signed.signature.op("<~>")(given)))
        seen = select(_entry.id).where(*self.view.sees(self.owner), _entry.embedder == self.query.tag)
        for way in (*ways, seen.join(t.signatures, _signed.entry == _entry.id).order_by(distance)):
            rows = self._rows(among(_entry.id, self.connection.scalars(way.limit(self.size * 3 // 2))))
            if len(rows) >= self.size // 2:
                break
        return rows

    def _compared(self, wanted: Vectors) -> Iterable[int]:
        query = select(_entry.id, _entry.vector).where(*self.view.sees(self.owner), _entry.embedder == self.query.tag)
        cosines: dict[int, float] = {}
        with self.connection.execute(query) as result:
            while page := result.cursor.fetchmany(200):
                ids, stored = zip(*page, strict=True)
                cosines.update(zip(ids, vectors.cosines(stored, wanted).tolist(), strict=True))
        return nlargest(self.size, cosines, key=cosines.__getitem__)
