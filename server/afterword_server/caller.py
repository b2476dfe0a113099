"""Who is calling, and the client as they may use it. HTTP and MCP share this, so a rule is written once."""

from dataclasses import replace
from typing import Any, TextIO, cast

from sqlalchemy import Connection, select

from afterword import Context, Edited, Memory, Removed
from afterword.client.base import Namespaces, read_namespaces
from afterword.knowledge.item import AGENT
from afterword.messages import read_id
from afterword.profile.edits import Action
from afterword.profile.fold import within
from afterword.spec import Published
from afterword.store import editing, owners, profiles, specs, transfer
from afterword.store.editing import Editor
from afterword.store.keys import END_USER, SHARED, Grant
from afterword.store.profiles import Profile
from afterword.store.reading import View
from afterword.store.remembering import Author
from afterword.store.tables import changes
from afterword_server.errors import Refused


class Caller:
    """`user_id` is None for an application's key, which reaches every user of its tenant."""

    def __init__(self, grant: Grant, memory: Memory[Any]) -> None:
        self.grant, self.tenant, self.user_id = grant, grant.tenant, grant.user_id
        self.is_end_user = grant.user_id is not None and grant.agent_id is None
        self.author = grant.name if grant.user_id is None else END_USER if self.is_end_user else AGENT
        self.memory = object.__new__(Authored if grant.user_id is None else Confined)
        vars(self.memory).update(vars(memory.for_tenant(grant.tenant)), caller=self)

    def require(self, right: str) -> None:
        if not self.grant.has(right):
            raise Refused(403, f"this takes the right {right!r}, and the caller has {', '.join(self.grant.rights)}")

    def as_agent(self, user_id: str, namespace: Namespaces = None) -> "Caller":
        """A key's agent reads `namespace`, and a token's what the token does."""
        readable = read_namespaces(namespace) if self.user_id is None else self.grant.namespaces
        user, agent = self.user(read_id(user_id, "user_id")), self.grant.agent_id or self.author
        return Caller(replace(self.grant, user_id=user, agent_id=agent, namespaces=readable), self.memory)

    def user(self, user_id: str) -> str:
        if self.user_id not in (None, user_id):
            raise Refused(403, "this token is for another user")
        return user_id


class Authored(Memory[Any]):
    caller: Caller

    def _author(self, user: object, namespace: object, by: str, spec: str | None, agent: object = None) -> Author:
        caller = self.caller
        agent = agent if caller.user_id is None else caller.grant.agent_id
        author = super()._author(user, namespace, caller.author, spec, agent)
        if author.space.user_id is None:
            caller.require(f"{SHARED}{author.space.namespace}")
        else:
            caller.user(author.space.user_id)
            caller.require("write")
        return author

    def _editor(self, user_id: str, by: str, spec: str | None) -> Editor:
        self.caller.require("write")
        return super()._editor(self.caller.user(user_id), self.caller.author, spec)


class Confined(Authored):
    """For a token of one user."""

    def load(self, user_id: str, *args: Any, **options: Any) -> Context[Any]:
        return super().load(self.caller.user(user_id), *args, **options)

    def forget(self, user_id: str, field: str | None = None, *args: Any, **options: Any) -> Removed:
        """A value is forgotten in every spec that holds it under that name, so each has a say."""
        self.caller.require("write")
        if field is not None:
            for spec in (self._assumed | self._database.read(specs.published)).values():
                self._database.read(self._check_field, spec, read_id(field, "field"))
        return super().forget(self.caller.user(user_id), field, *args, **options)

    def export(self, user_id: str | None = None, *, to: Any, all_tenants: bool = False) -> dict[str, int]:
        scope, write = self._scope(self.caller.user(user_id or ""), None, None), cast(TextIO, to).write
        return dict(self._database.at_length(lambda c: transfer.export(c, scope, write, internals=False), write=False))

    def _view(self, user_id: object, namespace: Namespaces, spec: str | None, *, own: bool = False) -> View:
        view = super()._view(user_id, namespace, spec, own=own)
        if view.user_id is not None or not view.namespaces:
            self.caller.user(view.user_id or "")
        return view

    def _edit(
        self, action: Action, user_id: str, field: str, value: Any, pin: bool, by: str, spec: str | None
    ) -> Edited:
        editor = self._editor(user_id, by, spec)
        if not editor.spec.profile:
            return super()._edit(action, user_id, field, value, pin, by, spec)

        def edit(connection: Connection) -> Edited:
            owners.lock_or_create(connection, self.tenant, user_id)  # so that no pin comes between check and edit
            self._check_field(connection, editor.spec, read_id(field, "field"))
            return editing.edit(connection, editor, action, field, value, pin)

        return self._database.write(edit)

    def _namespaces(self, given: Namespaces) -> list[str]:
        """The client adds "" unasked, so lacking that one is no error."""
        allowed, namespaces = self.caller.grant.namespaces, read_namespaces(given)
        if any(name and name not in allowed for name in namespaces):
            raise Refused(403, "this token does not read that namespace")
        return [name for name in namespaces if name in allowed]

    def _check_field(self, connection: Connection, spec: Published, field: str) -> None:
        closed = list(spec.read_only)
        if user := owners.find(connection, self.tenant, str(self.caller.user_id)):
            profile = Profile(user.id, spec)
            pins = select(changes.c.path, changes.c.author).where(profiles.IS_OWN, changes.c.op == "pin")
            by = {tuple(path): author for path, author in connection.execute(pins.order_by(changes.c.id), profile.key)}
            held = profiles.current(connection, profile, user.now).pins
            closed += [".".join(path) for path in held if by.get(path) != END_USER]
        for name in closed:
            if within(name, field) or within(field, name):
                raise Refused(403, f"{name} is pinned or read-only, so this token cannot change it")
