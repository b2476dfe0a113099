"""Forgetting a value: its changes go, and the words that it rested on are masked wherever they are stored."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select, update

from afterword import tokens
from afterword.errors import InvalidInput
from afterword.masking import each_text, in_body
from afterword.messages import Message
from afterword.profile import edits
from afterword.profile.fold import Change, Path, identity
from afterword.profile.mentions import Mentions
from afterword.profile.slots import coerce
from afterword.spec import Published
from afterword.store import intake, profiles, schedule
from afterword.store import tables as t
from afterword.store.forgetting import Forgetting, Removed
from afterword.store.tables import AnyRow

Sources = dict[int, list[Change]]  # by message: the forgotten changes that its turn gave rise to


class ValueForgetting(Forgetting):
    def value(self, spec: Published, name: str, value: Any) -> Removed:
        """Without `value`, all that the field has ever held."""
        path = self._locate(spec, name)
        own = [row for row in self.changes if row.spec == spec.name and tuple(row.path[: len(path)]) == path]
        if value is not None:
            spellings = {identity(value), identity(coerce(value, {"json": True}))}
            own = [row for row in own if any(_names(spelling, row.value) for spelling in spellings)]
        if not own:
            raise InvalidInput(f"the history of {name} does not hold {'any' if value is None else 'that'} value")
        taught = [row for row in own if row.op in ("set", "add", "remove") and not row.dropped]
        mentions = Mentions([row.value for row in taught])
        sources, touched = self._mask_messages(mentions, taught)

        # Whatever else the model learned from the masked words has lost its support.
        gone = {row.id for row in own}
        for row in (row for row in self.changes if row.op != "define" and (row.message or row.dropped)):
            gone |= {row.id} if mentions.cover(row.value, sources.get(row.message)) else set()
        self._delete([row for row in self.changes if row.id in gone])
        for row in (row for row in self.changes if row.id not in gone):
            self._mask_change(row, mentions, sources)
        self._mask_failed_jobs(mentions)
        taught_in = {self.sessions[row.session_id]: 0 for row in taught if row.session_id in self.sessions}
        return self._finish(touched | taught_in, mentions)

    def _locate(self, spec: Published, name: str) -> Path:
        """A field that the schema no longer has can be forgotten too."""
        stored = {tuple(row.path) for row in self.changes if row.spec == spec.name}
        for path in {whole[:size] for whole in stored for size in range(1, len(whole) + 1)}:
            if ".".join(path) == name:
                return path
        return edits.locate(
            name, spec.schema, profiles.current(self.connection, self.profiles[spec.name], self.user.now)
        )

    def _mask_messages(self, mentions: Mentions, taught: Sequence[AnyRow]) -> tuple[Sources, dict[int, int]]:
        """Also returns the first masked message of each session."""
        sources: Sources = {}
        for row in (row for row in taught if row.message):
            sources.setdefault(row.message, []).append(Change(row.op, (), row.value, quote=row.quote, basis=row.basis))
        touched: dict[int, int] = {}
        turn, session = None, None
        for row in self._messages(self.sessions, "id", "session", "seq", "role", "body", "metadata"):
            if row.role == "user" or row.session != session:
                turn, session = sources.get(row.id), row.session
            elif turn:  # the assistant often says it back
                sources[row.id] = [Change(change.op, (), change.value) for change in turn]
            hide = mentions.masker(sources.get(row.id))
            body, metadata = row.body and in_body(row.body, hide), each_text(row.metadata, hide)
            if (body, metadata) != (row.body, row.metadata):
                self._rewrite(row, Message(body), metadata)
                touched.setdefault(row.session, row.seq)
        return sources, touched

    def _rewrite(self, row: AnyRow, message: Message, metadata: Any) -> None:
        size = tokens.count(message.text)
        marks = {"masked_fingerprint": intake.fingerprint(message, self.user.secret), "forgotten": True}
        this = update(t.messages).where(t.messages.c.id == row.id)
        self.run(this.values(body=message.body, metadata=metadata, tokens=size, **marks))
        partly_read = update(t.work).where(
            t.work.c.session == row.session, t.work.c.seq == row.seq, t.work.c.done_chars > 0
        )
        self.run(partly_read.values(done_chars=0, weight=schedule.weight(row.role, size)))
        self.counts["messages"] += 1

    def _mask_change(self, row: AnyRow, mentions: Mentions, sources: Sources) -> None:
        texts = {"quote": row.quote, "metadata": row.metadata}
        texts |= {"value": row.value} if row.op == "define" and mentions.occur_in(row.value["description"]) else {}
        if (masked := each_text(texts, mentions.masker(sources.get(row.message)))) != texts:
            masked |= {"value": row.value | {"description": ""}} if "value" in texts else {}
            self.run(update(t.changes).where(t.changes.c.id == row.id).values(masked))

    def _mask_failed_jobs(self, mentions: Mentions) -> None:
        theirs = select(t.rejects).where(t.rejects.c.tenant == self.tenant, t.rejects.c.user_id == self.user_id)
        for job in self.run(theirs).all():
            this = update(t.rejects).where(t.rejects.c.job_id == job.job_id)
            self.run(this.values(payload=mentions.masker(None)(job.payload)))


def _names(spelling: Any, stored: Any) -> bool:
    """An object in a list can be named by some of its fields, or by one of their values."""
    whole = identity(stored)
    if isinstance(stored, dict):
        return spelling <= whole if isinstance(spelling, frozenset) else spelling in map(identity, stored.values())
    return stored is not None and bool(spelling == whole)
