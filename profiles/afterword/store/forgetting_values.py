"""Forgetting a value: its changes go, and the words that it rested on are masked wherever they are stored."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import bindparam, update

from afterword import tokens
from afterword.errors import InvalidInput
from afterword.messages import Message
from afterword.profile import edits
from afterword.profile.evidence import parts
from afterword.profile.fold import Change, Path, identity, under
from afterword.profile.mentions import Mentions
from afterword.profile.slots import coerce
from afterword.rewriting import each_text, in_body
from afterword.spec import Published
from afterword.store import entries, intake, profiles, rejects, schedule
from afterword.store import tables as t
from afterword.store.forgetting import Forgetting, Removed, stated
from afterword.store.sifting import SiftedMentions
from afterword.store.tables import AnyRow

_VALUED = ("set", "add", "remove")
_REWRITE = update(t.messages).where(t.messages.c.id == bindparam("row"))
_READ_AGAIN = (
    update(t.work)
    .where(t.work.c.session == bindparam("of"), t.work.c.seq == bindparam("place"), t.work.c.done_chars > 0)
    .values(done_chars=0)
)
Sources = dict[int, list[Change]]  # by message: the forgotten changes that its turn gave rise to


class ValueForgetting(Forgetting):
    def value(self, spec: Published, name: str, value: Any) -> Removed:
        """Without `value`, all that the field has ever held."""
        path = self._locate(spec, name)
        own = [row for row in self.changes if under(tuple(row.path), path) and row.op in _VALUED and row.item is None]
        named = [row for row in own if row.spec == spec.name]
        if value is not None:
            spellings = {identity(value), identity(coerce(value, {"json": True}))}
            named = [row for row in named if any(_names(spelling, row.value) for spelling in spellings)]
        if not named:
            raise InvalidInput(f"the history of {name} does not hold {'any' if value is None else 'that'} value")
        # A dropped proposal may be the model's invention, so its words are masked only if the caller names them.
        values = {identity(row.value) for row in named if value is not None or not row.dropped}
        taught = [row for row in own if identity(row.value) in values]  # in any spec

        said = [Change(row.op, (), row.value, 0, row.message, row.session_id, quote=row.quote) for row in taught]
        return self._purge({row.id for row in [*named, *taught]}, [row.value for row in taught], said)

    def _purge(self, gone: set[int], values: list[Any], taught: Sequence[Change]) -> Removed:
        origins = {change.message for change in taught} - {0}
        others = [row for row in self.changes if row.id not in gone and row.op in _VALUED]
        # A fact is no longer value that could shelter the words: it says the very thing that is to go.
        kept = [
            row.value.get("name") if row.item and row.value else row.value
            for row in others
            if not row.dropped and row.message not in origins
        ]
        mentions = SiftedMentions(values, kept)
        sources, touched = self._mask_messages(mentions, taught)
        # Whatever else the model learned from the masked words has lost its support, and so has what bears the name.
        for row in others:
            named = (
                row.item
                and row.value
                and (row.value.get("name") or (row.path == ["relation"] and row.value["entities"]))
            )
            if mentions.cover(stated(row) if row.message or row.dropped else named or None, sources.get(row.message)):
                gone.add(row.id)
            elif row.item and row.basis == "inferred" and mentions.cover(row.quote, sources.get(row.message)):
                gone.add(row.id)  # a translation, which only its quote vouched for
        gone |= {row.id for row in self._unborrow([part for change in taught for part in parts(change.value)], gone)}
        self._delete([row for row in self.changes if row.id in gone])
        self._mask_changes((row for row in self.changes if row.id not in gone), mentions, sources)
        self._refold()  # after the masking, since the caches hold quotes too
        self._mask_failed_jobs(mentions)
        taught_in = {self.sessions[c.session_id]: 0 for c in taught if c.session_id in self.sessions}
        return self._finish(touched | taught_in, mentions)

    def _locate(self, spec: Published, name: str) -> Path:
        """A field that the schema no longer has can be forgotten too."""
        stored = {tuple(row.path) for row in self.changes if row.spec == spec.name and row.item is None}
        for path in {whole[:size] for whole in stored for size in range(1, len(whole) + 1)}:
            if ".".join(path) == name:
                return path
        return edits.locate(
            name, spec.schema, profiles.current(self.connection, self.profiles[spec.name], self.user.now)
        )

    def _mask_messages(self, mentions: Mentions, taught: Sequence[Change]) -> tuple[Sources, dict[int, int]]:
        """Also returns the first masked message of each session."""
        sources: Sources = {}
        for change in (change for change in taught if change.message):
            sources.setdefault(change.message, []).append(change)
        masked = []
        touched: dict[int, int] = {}
        turn, session = None, None
        for row in self._messages(
            self.sessions, "id", "session", "seq", "role", "body", "metadata", "masked_fingerprints"
        ):
            if row.role == "user" or row.session != session:
                turn, session = sources.get(row.id), row.session
            elif turn:  # the assistant often says it back
                sources[row.id] = [Change(change.op, (), change.value) for change in turn]
            hide = mentions.masker(sources.get(row.id))
            body, metadata = (
                row.body and in_body(row.body, partial(each_text, rewrite=hide)),
                each_text(row.metadata, hide),
            )
            if (body, metadata) != (row.body, row.metadata):
                masked.append((row, Message(body), metadata))
                touched.setdefault(row.session, row.seq)
        self._rewrite(masked)
        rewritten = [row.id for row, *_ in masked]
        entries.drop_messages(self.connection, self.user.id, rewritten)
        for some in t.chunks(rewritten):
            specs = [profile.spec for profile in self.profiles.values()]
            entries.renew_messages(self.connection, self.user, specs, t.messages.c.id.in_(some))
        return sources, touched

    def _rewrite(self, masked: Sequence[tuple[AnyRow, Message, Any]]) -> None:
        """Each is a row with its new message and metadata."""
        messages, work = [], []
        for row, message, metadata in masked:
            size = tokens.count(message.text)
            known_as = [*(row.masked_fingerprints or ()), intake.fingerprint(message, self.user.secret)]
            new = {"body": message.body, "metadata": metadata, "tokens": size, "masked_fingerprints": known_as}
            messages.append(new | {"row": row.id, "forgotten": True})
            work.append({"of": row.session, "place": row.seq, "weight": schedule.weight(row.role, size)})
        if masked:
            self.run(_REWRITE, messages)
            self.run(_READ_AGAIN, work)
        self.counts["messages"] += len(masked)

    def _mask_changes(self, rows: Iterable[AnyRow], mentions: Mentions, sources: Sources) -> None:
        changed = []
        for row in rows:
            hide, value = mentions.masker(sources.get(row.message)), row.value
            if row.op == "define" and mentions.occur_in(value["description"]):
                value = value | {"description": ""}
            if row.item and value:
                value = value | {key: each_text(value[key], hide) for key in value.keys() - {"date", "day", "until"}}
            quote, metadata = each_text(row.quote, hide), each_text(row.metadata, hide)
            if (value, quote, metadata) != (row.value, row.quote, row.metadata):
                self.touched_items |= {(row.spec, row.item)} if row.item else set()
                changed.append({"row": row.id, "value": value, "quote": quote, "metadata": metadata})
        if changed:
            self.run(update(t.changes).where(t.changes.c.id == bindparam("row")), changed)

    def _mask_failed_jobs(self, mentions: Mentions) -> None:
        for job in rejects.listed(self.connection, self.tenant, self.user_id):
            this = update(t.rejects).where(t.rejects.c.job_id == job.job_id)
            self.run(this.values(payload=each_text(job.payload, mentions.masker(None))))


def _names(spelling: Any, stored: Any) -> bool:
    """An object in a list can be named by some of its fields, or by one of their values."""
    whole = identity(stored)
    if isinstance(stored, dict):
        return spelling <= whole if isinstance(spelling, frozenset) else spelling in map(identity, stored.values())
    return stored is not None and bool(spelling == whole)
