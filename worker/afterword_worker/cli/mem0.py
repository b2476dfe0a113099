"""Storing Mem0's memories. Each is its own transaction, and one that is there already is left as it is."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import click

from afterword import InvalidInput, Memory
from afterword.messages import read_time
from afterword.policy import policy_of
from afterword_worker.cli.output import echo_json
from afterword_worker.cli.progress import Tally
from afterword_worker.files.items import Report
from afterword_worker.files.mem0 import Fact, Link, Reader
from afterword_worker.files.sources import Sources, reported

BY = "mem0"
OUTCOMES = ("memories", "relations", "updated", "duplicates", "expired")


def import_mem0(memory: Memory, file: str, user: str | None, as_json: bool) -> None:
    importer = Importer(memory, user, (tally := Tally()).fault)
    importer.run(file)
    counts, reader = importer.counts, importer.reader
    if reader.announced > reader.seen:
        click.echo(
            f"This holds {reader.seen:,} of {reader.announced:,} memories; import the other pages too.", err=True
        )
    if as_json:
        echo_json({**counts, "bad": tally.counts["bad"], "errors": tally.errors})
    elif counts.total() or not tally.errors:
        sizes = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count or name == "memories")
        click.echo(f"Imported from Mem0: {sizes}.")
    if tally.errors:
        click.get_current_context().exit(2)


class Importer:
    """Another model wrote these, so they must pass the policy."""

    def __init__(self, memory: Memory[Any], user_id: str | None, report: Report) -> None:
        self._memory, self._report, self.reader = memory, report, Reader(user_id, report)
        self._policy = policy_of(memory._published(None), memory._settings)
        self._links = lru_cache(16)(lambda user: set(self._stored_links(user)))
        self.counts = Counter(dict.fromkeys(OUTCOMES, 0))

    def run(self, path: str) -> None:
        for source in Sources([path], None, self._report):
            with reported(source.name, self._report):
                for record in self.reader.read(source):
                    try:
                        self.counts[self._fact(record) if isinstance(record, Fact) else self._link(record)] += 1
                    except InvalidInput as error:
                        self._report(record.place, str(error))

    def _fact(self, fact: Fact) -> str:
        now = datetime.now(UTC)
        if fact.ends_at and fact.ends_at <= now:
            return "expired"
        if old := self._memory.get(fact.id, fact.user_id):
            known = read_time(old.metadata.get("updated_at", old.at), "updated_at") if old.by == BY else None
            if not (known and fact.updated_at and known < fact.updated_at <= now):
                return "duplicates"
        at = min(fact.at or now, now)
        told = {"topics": fact.topics, "metadata": fact.metadata, "agent_id": fact.agent_id}
        ttl = fact.ends_at - at if fact.ends_at else float("inf")
        self._memory.remember(fact.text, fact.user_id, at=at, ttl=ttl, id=fact.id, by=BY, checked=True, **told)
        return "updated" if old else "memories"

    def _link(self, link: Link) -> str:
        if (text := " ".join(link.parts).casefold()) in (known := self._links(link.user_id)):
            return "duplicates"
        if objection := self._policy.objection("relation", text):
            raise InvalidInput(f"it was not remembered: {objection}")
        self._memory.relate(*link.parts, link.user_id, by=BY)
        known.add(text)
        return "relations"

    def _stored_links(self, user_id: str) -> Iterator[str]:
        cursor = None
        while True:
            page = self._memory.memories(user_id, kinds="relation", limit=1000, cursor=cursor, past=True)
            yield from (item.text.casefold() for item in page.items)
            if not (cursor := page.next):
                return
