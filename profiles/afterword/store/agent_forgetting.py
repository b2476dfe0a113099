"""Forgetting at a model's word, which may not touch what the application or a person has stored or pinned.

Forgetting spreads: to values from the same words, to relations, to every text with the name in it. So it is carried
out, what is protected is compared with what it was, and any difference rolls the transaction back.
"""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import Connection, select

from afterword.errors import InvalidInput, NotFound
from afterword.spec import Published
from afterword.store import profiles
from afterword.store import tables as t
from afterword.store.forgetting_items import ItemForgetting
from afterword.store.remembering import Author, Remembering


class AgentForgetting:
    """A spec's `read_only` fields count as pinned: the user may not change them, and can tell the model what to do."""

    def __init__(self, connection: Connection, author: Author, assumed: Mapping[str, Published]) -> None:
        self.connection, self.author = connection, author
        self.act = ItemForgetting(connection, author.space.tenant, str(author.space.user_id), assumed)

    def item(self, key: str, session_id: str | None) -> None:
        held = Remembering(self.connection, self.author, create=False)
        entry = held.existing(key)
        if entry.kind == "note" and entry.session_id != session_id:
            raise NotFound(f"this session has no note with the id {key!r}")
        self._guarded(lambda: self.act.item(entry) if held.was_said(entry) else held.delete(entry))

    def message(self, session_id: str, message_id: str) -> None:
        self._guarded(lambda: self.act.messages(session_id, message_id))

    def value(self, field: str, value: str | None) -> None:
        self._guarded(lambda: self.act.value(self.author.spec, field, value))

    def _guarded(self, forget: Callable[[], object]) -> None:
        before = self._protected()
        forget()
        if self._protected() != before:
            raise InvalidInput(
                "nothing was forgotten, since that would change what the application has stored or pinned; "
                "tell the user that it must be changed there"
            )

    def _protected(self) -> tuple[Any, ...]:
        user, change = self.act.user, t.changes.c
        others = select(change.id, change.value, change.metadata).where(change.owner == user.id)
        others = others.where(change.author.is_not(None), change.author != self.author.name).order_by(change.id)
        held = []
        for profile in self.act.profiles.values():
            state, spec = profiles.current(self.connection, profile, user.now), profile.spec
            fixed = (v for v in state.values if state.is_pinned(v.path) or spec.is_read_only(".".join(v.path)))
            held.append([(value.path, value.value) for value in fixed])
        return self.connection.execute(others).all(), held
