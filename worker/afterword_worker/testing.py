"""A throwaway memory for an application's own tests: the real client and checks, with scripted model replies."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic

from pydantic import BaseModel

from afterword.client.memory import Memory, P
from afterword.config import DEFAULT_SPEC, NO_EMBEDDER, load_settings
from afterword.profile.partial import plain
from afterword.search.vectors import stored
from afterword.store import backlog, embeddings, specs
from afterword_worker.offline import digest_due
from afterword_worker.plan import Plan, Prompt
from afterword_worker.reply import Reply


class ScriptedMemory(Memory[P], Generic[P]):
    """`flush` digests in the calling thread. It needs no worker, model or network, and ignores the environment."""

    def __init__(
        self,
        schema: type[BaseModel] | str | None = None,
        *,
        config: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        self._folder = TemporaryDirectory(prefix="afterword-")
        self.database_url = f"sqlite:///{Path(self._folder.name, 'memory.db')}"
        loaded = load_settings(config, alone=True, schema=schema, database_url=self.database_url, **settings)
        loaded = loaded.model_copy(update={"redis_url": None, "embedder": loaded.embedder or NO_EMBEDDER})
        self._set_up(loaded, "default", None if isinstance(schema, str) else schema, DEFAULT_SPEC, best_effort=False)
        self._plans = {name: Plan(name, loaded) for name in loaded.specs}
        self._database.write(specs.publish, [plan.published for plan in self._plans.values()])
        self._replies: dict[str, deque[dict[str, Any]]] = {name: deque() for name in self._plans}
        self.prompts: list[list[dict[str, str]]] = []

    def reply(
        self,
        profile: dict[str, Any] | None = None,
        *,
        summary: str = "A conversation.",
        spec: str = DEFAULT_SPEC,
        **more: Any,
    ) -> None:
        """Script the answer to the spec's next call. A call without one learns nothing."""
        self._replies[self._published(spec).name].append(plain({"summary": summary, "profile": profile or {}, **more}))

    def close(self) -> None:
        super().close()
        if not self._is_view:
            self._folder.cleanup()

    def _flushing(self, user: str | None, session: str | None, spec: str | None, wait: float | None) -> Iterator[float]:
        self._database.write(backlog.hurry, self._scope(user, session, spec))
        digest_due(self._database, self._plans, self._answer)
        while (embedder := self._embedders.current()) and (texts := self._database.write(embeddings.claim, 0, 64)):
            self._database.write(embeddings.store, stored(list(texts), embedder(list(texts.values())), embedder.name))
        return iter(())

    def _answer(self, plan: Plan, _session_id: str, prompt: Prompt) -> Reply:
        self.prompts.append(prompt.messages)
        if not self._replies[plan.name]:
            self.reply(spec=plan.name)
        return plan.shape.read(self._replies[plan.name].popleft())
