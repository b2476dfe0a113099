"""`Memory`, and the methods that an agent calls on every turn."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Generic, TypedDict, Unpack, cast, overload

from pydantic import BaseModel
from typing_extensions import TypeVar

from afterword import tracing
from afterword.client import flushing
from afterword.client.base import Namespaces, in_an_outage, maybe_id
from afterword.client.browsing import Browsing
from afterword.client.control import Control
from afterword.client.explicit import Explicit
from afterword.client.operations import Operations
from afterword.client.searching import Searching
from afterword.config import DEFAULT_SPEC, load_settings
from afterword.context import Context, Material, assemble
from afterword.errors import InvalidInput, SchemaMismatch, StoreUnavailable
from afterword.messages import read_id
from afterword.profile.schema import Schema
from afterword.spec import Published
from afterword.store import intake, recall
from afterword.store.intake import Receipt
from afterword.store.reading import View
from afterword.submission import read_submission

_MATCHES = 20
P = TypeVar("P", default=dict[str, Any])
ModelT = TypeVar("ModelT", bound=BaseModel)
Embed = Callable[[list[str]], Any]
ConfigPath = str | os.PathLike[str] | None


class Options(TypedDict, total=False):
    spec: str
    best_effort: bool
    config: ConfigPath
    embedder: Embed | str | None


class Memory(Browsing, Control, Explicit, Searching, Operations, Generic[P]):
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
        embedder: Embed | str | None = None,
    ) -> None:
        settings = load_settings(config, database_url=database_url, redis_url=redis_url, embedder=embedder)
        self._set_up(settings, tenant, schema, spec, best_effort)

    @in_an_outage(lambda: Receipt(accepted=False))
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
        with tracing.span("enqueue", tenant=self.tenant, messages=len(submission.messages)) as span:
            submission = submission.masked() if self._settings.mask_secrets else submission
            receipt = self._database.write(intake.enqueue, submission, self._assumed, span.reference)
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
        namespace: Namespaces = None,
        query: str | None = None,
        max_tokens: int | None = 2000,
        last_turns: int | None = None,
        include_tools: bool = False,
        after_summary: bool = False,
    ) -> Context[P]:
        """What an agent should know. `max_tokens` covers the text and the messages together; None lifts it."""
        request = recall.Request(
            self.tenant,
            read_id(user_id, "user_id"),
            maybe_id(session_id, "session_id"),
            self._spec if spec is None else read_id(spec, "spec"),
            maybe_id(agent_id, "agent_id"),
            _amount(max_tokens, "max_tokens"),
            _amount(last_turns, "last_turns"),
            include_tools,
            after_summary,
            self._namespaces(namespace),
            searches=query is not None and bool(str(query).strip()),
        )
        try:
            with tracing.span("load", tenant=self.tenant, spec=request.spec) as span:
                found = self._database.read(recall.recall, request, self._assumed)
                span.link(found.traces)
                material = self._with_matches(found, request, query) if request.searches else found.material
        except StoreUnavailable as error:
            self._tolerate(error)
            profile, missing = self._typed({}, self._schema or Schema({}))
            return Context(profile, missing=missing, degraded=True)
        if self._schema and found.is_published and found.spec.profile:
            _check_match(self._schema, found.spec)
        text, messages = assemble(material, found.spec.wording, max_tokens, last_turns)
        profile, missing = self._typed(found.profile, self._schema or found.spec.schema)
        items = (material.notes[::-1], material.memories, material.shared)
        return Context(profile, material.summary, messages, found.pending, text, missing, material.recent, *items)

    @in_an_outage(bool)
    def flush(
        self,
        user_id: str | None = None,
        session_id: str | None = None,
        *,
        spec: str | None = None,
        timeout: float | None = 60,
    ) -> bool:
        """Make pending work due and wait for it: a user's, or without one the tenant's. 0 does not wait."""
        for pause in self._flushing(user_id, session_id, spec, timeout):
            time.sleep(pause)
        return True

    def _with_matches(self, found: recall.Recalled, request: recall.Request, text: object) -> Material:
        query = self._query(text, _MATCHES)
        own = View(self.tenant, request.user_id, (), found.spec, ["fact", "entity"])
        shared = View(self.tenant, None, request.namespaces, found.spec, ["shared", "entity"])
        return replace(found.material, memories=self._find(own, query), shared=self._find(shared, query))

    def _flushing(self, user: str | None, session: str | None, spec: str | None, wait: float | None) -> Iterator[float]:
        yield from flushing.steps(self._database, self._scope(user, session, spec), wait, self._wake)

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
