"""Inspecting, correcting and forgetting what is remembered of a user."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection

from afterword.client.base import APPLICATION, Base, in_an_outage, maybe_id, unremoved
from afterword.errors import ConfigError, InvalidInput
from afterword.masking import mask_data
from afterword.messages import read_id, read_time
from afterword.policy import policy_of
from afterword.profile.edits import Action
from afterword.profile.loading import load_schema
from afterword.profile.partial import plain
from afterword.profile.schema import Schema
from afterword.spec import Published, describe
from afterword.store import changelog, editing, explaining, specs
from afterword.store.changelog import Entry
from afterword.store.editing import Edited, Editor
from afterword.store.explaining import Explanation
from afterword.store.forgetting import Removed
from afterword.store.forgetting_values import ValueForgetting
from afterword.store.keys import END_USER
from afterword.store.paging import Listing
from afterword.text import clean_json, to_json

_unedited = in_an_outage(lambda: Edited(accepted=False))


class Control(Base):
    @in_an_outage(Explanation)
    def explain(self, user_id: str, *, spec: str | None = None) -> Explanation:
        """Each value of the profile with where it came from, and the latest proposals that were dropped."""
        return self._database.read(explaining.explain, self.tenant, read_id(user_id, "user_id"), self._published(spec))

    @in_an_outage(list)
    def history(
        self,
        user_id: str | None = None,
        field: str | None = None,
        *,
        id: str | None = None,
        namespace: str | None = None,
        spec: str | None = None,
    ) -> list[Entry]:
        """Every change, dropped proposals included, oldest version first: all, a field's, or an item's by its `id`."""
        return self._history(user_id, field, id, namespace, spec).items

    @in_an_outage(dict)
    def profile(
        self,
        user_id: str,
        *,
        as_of: datetime | str | float | None = None,
        version: int | None = None,
        spec: str | None = None,
    ) -> dict[str, Any]:
        """The profile from what had been said by a time, or as it was at a version."""
        if as_of is not None and version is not None:
            raise InvalidInput("give a time or a version, not both")
        moment = None if as_of is None else read_time(as_of, "as_of").timestamp()
        user_id = read_id(user_id, "user_id")
        return self._database.read(explaining.earlier, self.tenant, user_id, self._published(spec), moment, version)

    @_unedited
    def set(
        self,
        user_id: str,
        field: str,
        value: Any,
        *,
        pin: bool = False,
        by: str = APPLICATION,
        spec: str | None = None,
    ) -> Edited:
        """Give a field, named with dots, its whole value. With `pin` the model can no longer change it."""
        try:
            to_json(value := clean_json(plain(value)))
        except (ValueError, RecursionError):
            raise InvalidInput(f"the value of {field} cannot be stored as JSON") from None
        return self._edit(
            "set", user_id, field, mask_data(value, str(field)) if self._settings.mask_secrets else value, pin, by, spec
        )

    @_unedited
    def clear(
        self, user_id: str, field: str, *, pin: bool = False, by: str = APPLICATION, spec: str | None = None
    ) -> Edited:
        """Empty a field. Its history stays; `forget` removes that too. With `pin` it stays empty."""
        return self._edit("clear", user_id, field, None, pin, by, spec)

    @_unedited
    def pin(self, user_id: str, field: str, *, by: str = APPLICATION, spec: str | None = None) -> Edited:
        return self._edit("pin", user_id, field, None, True, by, spec)

    @_unedited
    def unpin(self, user_id: str, field: str, *, by: str = APPLICATION, spec: str | None = None) -> Edited:
        return self._edit("unpin", user_id, field, None, False, by, spec)

    @_unedited
    def rollback(self, user_id: str, version: int, *, by: str = APPLICATION, spec: str | None = None) -> Edited:
        """Bring the profile and its pins back to an earlier version. That is itself a new version."""
        edited = self._database.write(editing.roll_back, self._editor(user_id, by, spec), version)
        self._wake()
        return edited

    @unremoved
    def forget(
        self,
        user_id: str,
        field: str | None = None,
        value: Any = None,
        *,
        message_id: str | None = None,
        session_id: str | None = None,
        spec: str | None = None,
    ) -> Removed:
        """Remove for good a message, a session, a field's every value or one value, with all that came of it."""
        if (field is None) == (message_id is None and session_id is None) or (field is None and value is not None):
            raise InvalidInput("say what to forget: a field (and maybe its value), or else a message or a session")
        user_id, published = read_id(user_id, "user_id"), self._published(spec)
        session = maybe_id(session_id, "session_id")
        message = maybe_id(message_id, "message_id")

        def forget(connection: Connection) -> Removed:
            act = ValueForgetting(connection, self.tenant, user_id, self._assumed)
            return (
                act.messages(session, message)
                if field is None
                else act.value(published, read_id(field, "field"), plain(value))
            )

        return self._remove(forget)

    def _history(
        self,
        user_id: str | None,
        field: str | None,
        id: str | None,
        namespace: str | None,
        spec: str | None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Listing[Entry]:
        space, field, id = self._space(user_id, namespace), maybe_id(field, "field"), maybe_id(id, "id")
        return self._database.read(changelog.history, space, self._published(spec), field, id, cursor, limit)

    def _edit(
        self, action: Action, user_id: str, field: str, value: Any, pin: bool, by: str, spec: str | None
    ) -> Edited:
        editor = self._editor(user_id, by, spec)
        if not editor.spec.profile:
            raise ConfigError(f"the spec {editor.spec.name!r} keeps no profile")
        return self._database.write(editing.edit, editor, action, read_id(field, "field"), value, pin)

    def _editor(self, user_id: str, by: str, spec: str | None) -> Editor:
        published = self._published(spec)
        if published is self._assumed.get(published.name):  # no worker has run yet, and readers need the schema
            schema = self._schema or load_schema(self._settings.specs[published.name], self._settings.folder)
            published = describe(published.name, self._settings, schema)
            self._database.write(specs.publish, [published], only_new=True)
        whose, author = (self.tenant, read_id(user_id, "user_id")), read_id(by, "by")
        policy = partial(policy_of, published, self._settings) if author == END_USER else None
        return Editor(*whose, published, self._strictest(published), author, policy)

    def _strictest(self, published: Published) -> Schema:
        """The published JSON Schema lacks the model's validators. Where this process has the model, it checks."""
        models = [self._schema]
        with suppress(ConfigError, KeyError):
            models.append(load_schema(self._settings.specs[published.name], self._settings.folder))
        same = (own for own in models if own and own.model and own.slots.keys() == published.schema.slots.keys())
        own = next(same, None)
        return Schema(published.json_schema, own.model, dynamic=published.dynamic) if own else published.schema
