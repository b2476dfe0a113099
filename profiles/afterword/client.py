"""The client that agents use."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from datetime import datetime
from typing import Any, Generic, Self, TypedDict, Unpack, cast, overload

from pydantic import BaseModel
from typing_extensions import TypeVar

from afterword import explanation, flushing, tracing
from afterword.config import DEFAULT_SPEC, load_settings
from afterword.context import Context, assemble
from afterword.errors import InvalidInput, SchemaMismatch, StoreUnavailable
from afterword.explanation import Explanation
from afterword.messages import read_id
from afterword.profile.schema import Schema
from afterword.spec import Published, describe
from afterword.store import backlog, door, intake, recall, rejects, specs
from afterword.store.backlog import Scope
from afterword.store.database import open_database
from afterword.store.intake import Receipt
from afterword.store.status import Status, status
from afterword.submission import read_submission
from afterword.wakeup import Wakeups

log = logging.getLogger("afterword")

P = TypeVar("P", default=dict[str, Any])
ModelT = TypeVar("ModelT", bound=BaseModel)
ConfigPath = str | os.PathLike[str] | None


class Options(TypedDict, total=False):
    spec: str
    best_effort: bool
    config: ConfigPath


class Memory(Generic[P]):
    """One for a process: it is thread-safe, and connects when it is first used. Settings left at None come from the
    environment and `afterword.toml`.
    """

    @overload
    def __init__(
        self: "Memory[ModelT]",
        database_url: str | None = None,
        redis_url: str | None = None,
        tenant: str = "default",
        *,
        schema: type[ModelT],
        **options: Unpack[Options],
    ) -> None: ...

    @overload
    def __init__(
        self: "Memory[dict[str, Any]]",
        database_url: str | None = None,
        redis_url: str | None = None,
        tenant: str = "default",
        *,
        schema: None = None,
        **options: Unpack[Options],
    ) -> None: ...

    def __init__(
        self,
        database_url: str | None = None,
        redis_url: str | None = None,
        tenant: str = "default",
        *,
        schema: type[BaseModel] | None = None,
        spec: str = DEFAULT_SPEC,
        best_effort: bool = False,
        config: ConfigPath = None,
    ) -> None:
        settings = load_settings(config, database_url=database_url, redis_url=redis_url)
        self.tenant = read_id(tenant, "tenant")
        self._spec, self._best_effort = read_id(spec, "spec"), best_effort
        self._schema = None if schema is None else Schema.of(schema)
        self._assumed = {name: describe(name, settings) for name in settings.specs}
        self._database = open_database(settings)
        self._wakeups = Wakeups(settings.redis_url, settings.queue_prefix) if settings.redis_url else None
        self._is_view = False

    def for_tenant(self, tenant: str) -> Self:
        """A view of another tenant on the same connections. Closing it closes nothing."""
        view = copy(self)
        view.tenant, view._is_view = read_id(tenant, "tenant"), True
        return view

    def enqueue(
        self,
        messages: object,
        user_id: str,
        session_id: str,
        *,
        turn_id: str | None = None,
        spec: str | Sequence[str] | None = None,
        agent_id: str | None = None,
        at: datetime | str | float | None = None,
        metadata: Mapping[str, Any] | None = None,
        final: bool = False,
        bulk: bool = False,
    ) -> Receipt:
        """Store one message, a turn or a whole history. When this returns, the messages are committed to SQL."""
        submission = read_submission(
            messages,
            tenant=self.tenant,
            user_id=user_id,
            session_id=session_id,
            spec=self._spec if spec is None else spec,
            turn_id=turn_id,
            agent_id=agent_id,
            at=at,
            metadata=metadata,
            final=final,
            bulk=bulk,
        )
        try:
            with tracing.span("enqueue", tenant=self.tenant, messages=len(submission.messages)) as span:
                receipt = self._database.write(intake.enqueue, submission, self._assumed, span.reference)
        except StoreUnavailable as error:
            self._tolerate(error)
            return Receipt(accepted=False)
        if receipt.due_in is not None:
            self._wake(receipt.due_in)
        return receipt

    def load(
        self,
        user_id: str,
        session_id: str | None = None,
        *,
        spec: str | None = None,
        agent_id: str | None = None,
        max_tokens: int | None = 2000,
        last_turns: int | None = None,
        include_tools: bool = False,
        after_summary: bool = False,
    ) -> Context[P]:
        """What an agent should know. `max_tokens` covers the text and the messages together; None lifts it."""
        request = recall.Request(
            self.tenant,
            read_id(user_id, "user_id"),
            None if session_id is None else read_id(session_id, "session_id"),
            self._spec if spec is None else read_id(spec, "spec"),
            None if agent_id is None else read_id(agent_id, "agent_id"),
            _amount(max_tokens, "max_tokens"),
            _amount(last_turns, "last_turns"),
            include_tools,
            after_summary,
        )
        try:
            with tracing.span("load", tenant=self.tenant, spec=request.spec) as span:
                found = self._database.read(recall.recall, request, self._assumed)
                span.link(found.traces)
        except StoreUnavailable as error:
            self._tolerate(error)
            profile, missing = self._typed({}, self._schema or Schema({}))
            return Context(profile, missing=missing, degraded=True)
        if self._schema and found.is_published and found.spec.profile:
            _check_match(self._schema, found.spec)
        material = found.material
        text, messages = assemble(material, found.spec.wording, max_tokens, last_turns)
        profile, missing = self._typed(material.profile, self._schema or found.spec.schema)
        return Context(profile, material.summary, messages, found.pending, text, missing, material.recent)

    def flush(
        self,
        user_id: str | None = None,
        session_id: str | None = None,
        *,
        spec: str | None = None,
        timeout: float | None = 60,
    ) -> bool:
        """Make pending work due and wait for it: a user's, or without one the tenant's. 0 does not wait."""
        try:
            for pause in self._flushing(user_id, session_id, spec, timeout):
                time.sleep(pause)
        except StoreUnavailable as error:
            self._tolerate(error)
            return False
        return True

    def explain(self, user_id: str, *, spec: str | None = None) -> Explanation:
        """Each value of the profile with the words it rests on, and the latest proposals that were dropped."""
        try:
            published = self._published(spec or self._spec)
            return self._database.read(explanation.explain, self.tenant, read_id(user_id, "user_id"), published)
        except StoreUnavailable as error:
            self._tolerate(error)
            return Explanation()

    def status(self, user_id: str | None = None, *, spec: str | None = None, all_tenants: bool = False) -> Status:
        return self._database.read(status, self._scope(user_id, None, spec, all_tenants))

    def retry(self, user_id: str | None = None, *, spec: str | None = None, all_tenants: bool = False) -> int:
        """Make what was set aside pending again. Returns the number of messages."""
        scope = self._scope(user_id, None, spec, all_tenants)
        count = sum(
            self._database.write(backlog.retry, failed, self._published(failed.spec))
            for failed in self._database.read(backlog.failed_sessions, scope)
        )
        for job in self._database.read(rejects.listed, scope.tenant, scope.user_id) if spec is None else ():
            count += self._database.write(door.readmit, job.job_id, job.payload, self._assumed).stored
        self._wake(0)
        return count

    def close(self) -> None:
        if not self._is_view:
            self._database.close()
            if self._wakeups:
                self._wakeups.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _flushing(self, user: str | None, session: str | None, spec: str | None, wait: float | None) -> Iterator[float]:
        yield from flushing.steps(self._database, self._scope(user, session, spec), wait, self._wake)

    def _scope(self, user_id: str | None, session_id: str | None, spec: str | None, all_tenants: bool = False) -> Scope:
        return Scope(
            None if all_tenants else self.tenant,
            None if user_id is None else read_id(user_id, "user_id"),
            None if session_id is None else read_id(session_id, "session_id"),
            None if spec is None else [self._published(spec).name],
        )

    def _published(self, spec: str) -> Published:
        return self._database.read(specs.resolve, [read_id(spec, "spec")], self._assumed)[0]

    def _typed(self, profile: dict[str, Any], schema: Schema) -> tuple[P, list[str]]:
        missing = schema.missing(profile)
        names = [".".join(path) for path in missing]
        if schema.model:
            return cast(P, schema.instance(profile)), names
        for *parents, name in missing:
            node = profile
            for parent in parents:
                node = node[parent]
            node[name] = None
        return cast(P, profile), names

    def _wake(self, delay: float) -> None:
        if self._wakeups:
            self._wakeups.send(delay)

    def _tolerate(self, error: StoreUnavailable) -> None:
        if not self._best_effort:
            raise error
        log.warning("going on without memory: %s", error)


def _amount(value: int | None, name: str) -> int | None:
    if value is not None and (type(value) is not int or value < 0):
        raise InvalidInput(f"{name} must be a whole number, 0 or more, or None; not {value!r}")
    return value


def _check_match(schema: Schema, spec: Published) -> None:
    if not schema.resembles(spec.schema):
        assert schema.model
        path = f"{schema.model.__module__}:{schema.model.__qualname__}"
        raise SchemaMismatch(
            f"this client reads {schema.title}, but the worker keeps {spec.schema.title} under the spec {spec.name!r}. "
            f"Give the worker the same model: schema = {json.dumps(path)} under [specs.{spec.name}] in afterword.toml, "
            f"or for the default spec AFTERWORD_SCHEMA={path} or Worker(schema={schema.model.__name__})"
        )
