"""What all of the client's methods share: settings, connections, and the handling of outages."""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from typing import Any, Self, TypeVar, cast

from pydantic import BaseModel
from sqlalchemy import Connection

from afterword.client.embedders import Embedders
from afterword.config import DEFAULT_SPEC, Settings
from afterword.errors import InvalidInput, StoreUnavailable
from afterword.messages import read_id
from afterword.profile.schema import Schema
from afterword.spec import Published, describe
from afterword.store import specs
from afterword.store.backlog import Scope
from afterword.store.database import open_database
from afterword.store.forgetting import Removed
from afterword.store.owners import Space
from afterword.store.reading import View
from afterword.wakeup import Wakeups

log = logging.getLogger("afterword")

APPLICATION = "application"
Namespaces = str | Sequence[str] | None
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


def in_an_outage(fallback: Callable[[], object]) -> Callable[[F], F]:
    """What a method returns when the database is away and the client was made with `best_effort`."""

    def decorate(method: F) -> F:
        @wraps(method)
        def call(self: "Base", /, *args: Any, **kwargs: Any) -> Any:
            try:
                return method(self, *args, **kwargs)
            except StoreUnavailable as error:
                self._tolerate(error)
                return fallback()

        return cast(F, call)

    return decorate


unremoved = in_an_outage(lambda: Removed(accepted=False))


def maybe_id(value: object, name: str) -> str | None:
    return None if value is None else read_id(value, name)


def read_namespaces(given: Namespaces) -> list[str]:
    """Every reader sees "", which is the whole tenant's."""
    names = list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
    if len(names) > 100:
        raise InvalidInput(f"namespace has {len(names):,} items; the limit is 100")
    return ["", *(read_id(name, "namespace") for name in names if name != "")]


class Base:
    @classmethod
    def _of(cls, settings: Settings) -> Self:
        """For settings that are loaded already."""
        client = cls.__new__(cls)
        client._set_up(settings, "default", None, DEFAULT_SPEC, best_effort=False)
        return client

    def _set_up(
        self, settings: Settings, tenant: str, schema: type[BaseModel] | None, spec: str, best_effort: bool
    ) -> None:
        self.tenant = read_id(tenant, "tenant")
        self._settings, self._spec, self._best_effort = settings, read_id(spec, "spec"), best_effort
        self._schema = None if schema is None else Schema.of(schema)
        self._assumed = {name: describe(name, settings) for name in settings.specs}
        self._database = open_database(settings)
        self._wakeups = Wakeups(settings.redis_url, settings.queue_prefix) if settings.redis_url else None
        self._embedders = Embedders(settings, self._database)
        self._is_view = False

    def for_tenant(self, tenant: str) -> Self:
        """A view of another tenant on the same connections. Closing it closes nothing."""
        view = copy(self)
        view.tenant, view._is_view = read_id(tenant, "tenant"), True
        return view

    def close(self) -> None:
        if not self._is_view:
            self._database.close()
            if self._wakeups:
                self._wakeups.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _scope(self, user_id: str | None, session_id: str | None, spec: str | None, all_tenants: bool = False) -> Scope:
        return Scope(
            None if all_tenants else self.tenant,
            maybe_id(user_id, "user_id"),
            maybe_id(session_id, "session_id"),
            None if spec is None else [self._published(spec).name],
        )

    def _view(self, user_id: object, namespace: Namespaces, spec: str | None, *, own: bool = False) -> View:
        """With `own`, a user's view has nothing that is shared."""
        user = maybe_id(user_id, "user_id")
        return View(self.tenant, user, () if own and user else self._namespaces(namespace), self._published(spec))

    def _space(self, user_id: str | None, namespace: str | None) -> Space:
        """A user's, or else a namespace's."""
        return Space(self.tenant, maybe_id(user_id, "user_id"), read_id(namespace, "namespace") if namespace else "")

    def _namespaces(self, given: Namespaces) -> list[str]:
        return read_namespaces(given)

    def _published(self, spec: str | None) -> Published:
        name = self._spec if spec is None else read_id(spec, "spec")
        return self._database.read(specs.resolve, [name], self._assumed)[0]

    def _remove(self, forget: Callable[[Connection], R]) -> R:
        """What is forgotten also leaves SQLite's log, and may give the workers a summary to write again."""
        removed = self._database.at_length(forget, write=True)
        self._database.scrub(rewrite=False)
        self._wake()
        return removed

    def _wake(self, delay: float = 0) -> None:
        if self._wakeups:
            self._wakeups.send(delay)

    def _tolerate(self, error: StoreUnavailable) -> None:
        if not self._best_effort:
            raise error
        log.warning("going on without memory: %s", error)
